/* object_lookup.h: finding and opening the file, or the marker's directory, that a key names. */
#pragma once

#include <sys/stat.h>

#include "backend/dir/files/root.h"

/*
 * Open the object @key and describe it. @st is set for a file, but not for a directory marker. If
 * @headers is NULL, a file whose record is damaged is accepted, so that it can still be replaced.
 *
 * Return: a descriptor, or a negative errno, for which fs_absent() is true if there is no such key.
 */
int object_find(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers);

/* Set @error for the failure @errnum of object_find(). Return: a negative errno. */
int object_read_error(int errnum, struct s3_error *error);

/* Like object_find(), but a failure sets @error. Return: -ENOENT if there is no such key. */
int object_open(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers, struct s3_error *error);

/*
 * If the object @key was made by completing the upload @id, sync the directory that contains it.
 * Return: true if it was, and is now durable, so that the upload is no longer needed.
 */
bool object_sync_if_completed(int bucket, const char *key, const char *id);

/*
 * Find out whether the object was made by completing the upload @id with the list of parts whose
 * digest is @parts. If so, @out describes it.
 *
 * Return: a descriptor of the directory that contains the object, or a negative errno.
 */
int object_find_completed(struct served_root *root, const struct object_name *name, const char *id,
			  const char *parts, struct object_info *out);
