/* list_objects.h: listing a bucket's objects in the order of their keys, a page at a time. */
#pragma once

#include "backend/storage.h"

/* This is list_objects() of struct storage_ops. */
int dir_list_objects(struct storage *storage, const char *bucket, struct list_page *listing,
		     struct s3_error *error);
