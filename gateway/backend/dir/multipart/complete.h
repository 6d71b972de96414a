/*
 * complete.h: completing a multipart upload: checking its parts, and joining them into an object.
 */
#pragma once

#include "backend/storage.h"

/* This is complete_upload() of struct storage_ops. */
int dir_complete_upload(struct storage *storage, const struct complete_request *complete,
			struct object_info *out, struct s3_error *error);
