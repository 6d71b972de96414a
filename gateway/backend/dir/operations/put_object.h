/* put_object.h: receiving the data of an object or of a part into a file, and committing it. */
#pragma once

#include "backend/dir/files/root.h"

/* Fail early, before any data is received, if @put cannot succeed. */
int put_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error);

/* These are operations of struct storage_ops. */
int dir_begin_put(struct storage *storage, const struct put_request *put, struct body_writer **out,
		  struct s3_error *error);
int dir_commit_put(struct body_writer *writer, const struct checksum_value *checksum,
		   struct object_info *out, struct s3_error *error);
