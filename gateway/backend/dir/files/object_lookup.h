/* object_lookup.h: opening what a key names: a file, or a directory if the key ends in a slash. */
#pragma once

#include <sys/stat.h>

#include "backend/dir/files/root.h"

/*
 * Open the object @key and describe it. @st is set for a file, but not for a directory marker. If
 * @headers is NULL, a file whose metadata record (xattr_record.h) is damaged is accepted, so that
 * the object can still be replaced.
 *
 * Return: a descriptor, or a negative errno, for which fs_absent() is true if there is no such key.
 */
int object_find(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers);

/* Set @error for the failure @errnum of object_find(). Return: a negative errno. */
int object_read_error(int errnum, struct s3_error *error);

/* The same for a failure to put a file or a directory under a key. */
int object_write_error(int errnum, struct s3_error *error);

/* Like object_find(), but a failure sets @error. Return: -ENOENT if there is no such key. */
int object_open(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers, struct s3_error *error);

/*
 * If the object @key was made by completing the multipart upload @id, sync the directory that
 * contains the object.
 * Return: true if the object came from that upload and is now durable. The upload can then be
 * removed.
 */
bool object_sync_if_completed(int bucket, const char *key, const char *id);

/*
 * Find out whether the object @name was made by completing the multipart upload @id with a given
 * list of parts. @parts is the digest of that list. If so, @out describes the object.
 *
 * Return: a descriptor of the directory that contains the object if so, or else a negative errno.
 */
int object_find_completed(struct served_root *root, const struct object_name *name, const char *id,
			  const char *parts, struct object_info *out);
