/* rename_object.h: giving an object, or a directory and all below it, another key by rename(2). */
#pragma once

#include "backend/storage.h"

/* This is rename() of struct storage_ops. */
int dir_rename(struct storage *storage, const struct rename_request *request,
	       struct s3_error *error);
