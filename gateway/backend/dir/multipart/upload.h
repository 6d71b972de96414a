/*
 * upload.h: multipart uploads. Each is a directory of the private area, with its parts, their
 * assembly, and a file for its record. It exists for as long as the record does.
 *
 * Threading: flock(2) on the directory. Parts arrive under a shared lock; completing and aborting
 *            take it exclusively, and before the lock on names.
 */
#pragma once

#include "backend/dir/files/root.h"

struct stored_upload {
	struct served_root *root;
	const char *id; /* borrowed */
	int dir;
	struct fields record;
	struct object_name name; /* points into the record */
	struct checksum_scheme scheme;
};

/* @lock is LOCK_SH, LOCK_EX or 0. Call upload_close() whatever the result. */
int upload_open(struct served_root *root, const struct object_name *name, const char *id, int lock,
		struct stored_upload *upload, struct s3_error *error);
void upload_close(struct stored_upload *upload);

/* For uploads that have no more use. A failure is only logged, as the next start tries again. */
void upload_discard(struct stored_upload *upload); /* needs LOCK_EX */
void uploads_abort_all(struct served_root *root, const char *bucket);

/*
 * Remove those that a crash left behind: half removed, completed, or of a deleted bucket.
 * Return: 0 or a negative errno.
 */
int uploads_reclaim(struct served_root *root);
