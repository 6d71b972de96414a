/*
 * object_commit.h: creating, replacing and deleting objects. Each change is atomic with the check
 * of its preconditions, and is durable when the function returns 0.
 *
 * Errors: a negative errno, with @error set.
 */
#pragma once

#include "backend/dir/files/temp_file.h"
#include "backend/dir/files/xattr_record.h"

/*
 * Fail early, before any data is received, if the key, the headers or the preconditions rule out a
 * write. object_commit() checks the preconditions again.
 */
int object_precheck(struct served_root *root, const struct object_name *name,
		    const struct fields *headers, const struct conditional_headers *conditions,
		    struct s3_error *error);

struct new_object {
	struct temp_entry *file; /* with all of the data; NULL for a directory marker */
	struct record_content content;
};

/* Store @object under @name, and describe it in @out. */
int object_commit(struct served_root *root, const struct object_name *name,
		  const struct conditional_headers *conditions, const struct new_object *object,
		  struct object_info *out, struct s3_error *error);

/*
 * Give the file that holds the object @name a new record, without touching its data. @conditions
 * must have an If-Match. Return: also -EOPNOTSUPP, without setting @error, if it takes a new file.
 */
int object_replace_record(struct served_root *root, const struct object_name *name,
			  const struct conditional_headers *conditions,
			  const struct record_content *content, struct object_info *out,
			  struct s3_error *error);

/* This is delete_objects() of struct storage_ops. */
void dir_delete_objects(struct storage *storage, struct delete_request *deletions, size_t count);
