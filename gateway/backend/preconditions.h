/*
 * preconditions.h: evaluating If-Match, If-None-Match, If-Modified-Since and If-Unmodified-Since.
 *
 * Errors: the checks return 0 if the request may go ahead, or a negative errno with @error set.
 */
#pragma once

#include "backend/object.h"
#include "common/s3_error.h"

/* Each member is the value of one If-* header, or NULL if the request does not have it. */
struct conditional_headers {
	const char *match, *none_match;
	const char *modified_since, *unmodified_since;
};

/* Check a GET or HEAD of the object that @info describes. A failure has the status 304 or 412. */
int preconditions_check_read(const struct conditional_headers *conditions,
			     const struct object_info *info, struct s3_error *error);

/* Check a request to replace or delete the object @current, which is NULL if the key is absent. */
int preconditions_check_write(const struct conditional_headers *conditions,
			      const struct object_info *current, struct s3_error *error);
