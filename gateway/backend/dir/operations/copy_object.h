/*
 * copy_object.h: CopyObject and UploadPartCopy. The source file stays open throughout, so a copy
 * reads a single version even if the key is replaced meanwhile.
 */
#pragma once

#include "backend/storage.h"

/* This is copy() of struct storage_ops. */
int dir_copy(struct storage *storage, const struct copy_request *request, struct object_info *out,
	     struct s3_error *error);
