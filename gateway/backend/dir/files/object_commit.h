/*
 * object.h: finding objects, and changing what a key names. A change is atomic with the test of
 * its conditions, and durable on return.
 */
#pragma once

#include "backend/dir/files/root.h"
#include "backend/dir/files/xattr_record.h"

/*
 * Return: the file, or the directory of a marker, opened; or -ENOENT, with S3_ERR_NO_SUCH_KEY.
 * @st is set for a file only.
 */
int object_open(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers, struct s3_error *error);

/* Whether the object is what the upload @id was completed into. If so, it is now durable. */
bool object_sync_if_completed(int bucket, const char *key, const char *id);

/*
 * Describe the object if it was made of these @parts of the upload @id.
 * Return: a descriptor of the directory that has its name, or a negative errno.
 */
int object_find_completed(struct served_root *root, const struct object_name *name, const char *id,
			  const char *parts, struct object_info *out);

/* Refuse, before any work is done, a write whose key, headers or conditions rule it out. */
int object_precheck(struct served_root *root, const struct object_name *name,
		    const struct fields *headers, const struct conditional_headers *conditions,
		    struct s3_error *error);

struct new_object {
	struct temp_file *file; /* written in full; NULL for a marker */
	struct record_content content;
};

/* Make @object the one that @name names. */
int object_commit(struct served_root *root, const struct object_name *name,
		  const struct conditional_headers *conditions, const struct new_object *object,
		  struct object_info *out, struct s3_error *error);
