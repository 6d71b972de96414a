/* get_object.h: reading an object's file, and noticing if it is edited meanwhile. */
#pragma once

#include "backend/storage.h"

/* This is get_object() of struct storage_ops. */
int dir_get_object(struct storage *storage, const struct get_request *get,
		   struct object_reader **out, struct s3_error *error);

/* Choose another range for a reader from dir_get_object(), before anything has been read. */
void dir_reader_set_range(struct object_reader *object, const struct byte_range *range);
