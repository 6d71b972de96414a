/* commit_requests.h: storing a dirty file, by the requests that commit_plan.h chooses. */
#pragma once

#include "dirty_state.h"

#define COMMIT_NEEDS_PADDING (-ERANGE)

/*
 * On success, *@out is a reference to the stored version. After this call the dirty file cannot be
 * committed again, unless the result is -ESTALE or COMMIT_NEEDS_PADDING.
 *
 * The latter means that the store will not complete the multipart
 * upload without the parts that a truncation has cut off. A new upload is not possible either,
 * because the local copies of other parts have been evicted. The caller can then call
 * dirty_file_pad(), and repeat the commit.
 */
int dirty_file_commit(struct dirty_file *dirty, struct version **out);

/* Extend the file with zeros, so that it reaches into the last part that was ever sent. */
int dirty_file_pad(struct dirty_file *dirty);

/*
 * Store the contents of @source as @target, by a server-side copy if possible. That is how objects
 * are renamed, and how their metadata is changed. @source_meta is what the store holds with
 * @source, and gives its ancestry. On success, *@out is a reference to the new version, and
 * @target->meta is the metadata that was stored.
 */
int copy_version(struct version *source, const struct fields *source_meta,
		 struct commit_target *target, struct version **out);

/*
 * Like copy_version(), but store the present contents of the dirty file @original, part by part.
 * Whatever the result, @original is unchanged.
 */
int copy_dirty_file(struct dirty_file *original, struct commit_target *target,
		    struct version **out);
