/* copy_rules.h: S3's rules for CopyObject and UploadPartCopy, wherever the objects are stored. */
#pragma once

#include "backend/storage.h"

/* These three return 0, or a negative errno with @error set. */
int copy_check_source(const struct conditional_headers *conditions,
		      const struct object_info *source, struct s3_error *error);
int copy_check_size(uint64_t len, struct s3_error *error);

/*
 * Check the preconditions that @copy puts on its @source, and find the range of bytes to copy. The
 * size of a copy onto itself is not checked, as it may not have to move any bytes.
 */
int copy_resolve(const struct copy_request *copy, const struct object_info *source,
		 struct byte_range *out, struct s3_error *error);

/* Whether @copy is a CopyObject whose destination is its own source. */
bool copy_is_onto_itself(const struct copy_request *copy);

/* Append to @out the headers to store with the copy. @inherited are those of the source. */
void copy_choose_headers(const struct copy_request *copy, const struct fields *inherited,
			 struct fields *out);
