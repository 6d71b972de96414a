/*
 * upload.h: creating, opening, listing and removing multipart uploads.
 *
 * Each upload is a directory in the gateway's private area, named by the upload's id. It contains
 * the parts, the in-place file (in_place_file.h), and a record file, which holds the key, headers
 * and checksum scheme of the future object. Unlinking the record file ends the upload.
 *
 * Threading: an upload is locked with flock(2) on its directory. Adding a part takes the lock
 *            shared. Completing or aborting takes it exclusively, before the root's names_lock.
 */
#pragma once

#include "backend/dir/files/root.h"

struct stored_upload {
	struct served_root *root;
	const char *id; /* borrowed */
	int dir;
	struct fields record;
	struct object_name name; /* points into @record */
	struct checksum_scheme scheme;
};

/*
 * Open the upload @id and read its record. @lock is LOCK_SH, LOCK_EX, or 0 for no lock. Call
 * upload_close() even after a failure. Return: 0 or a negative errno.
 */
int upload_load(struct served_root *root, const char *id, int lock, struct stored_upload *upload);

/* Like upload_load(), but the upload must be one for @name, and a failure sets @error. */
int upload_open(struct served_root *root, const struct object_name *name, const char *id, int lock,
		struct stored_upload *upload, struct s3_error *error);
void upload_close(struct stored_upload *upload);

/* The next three functions only log their failures: crash recovery cleans up at the next start. */

/*
 * Remove an upload that is no longer needed. The caller must hold the upload's lock exclusively
 * (LOCK_EX) if any other request could be using it.
 */
void upload_discard(struct stored_upload *upload);

/* Remove the directory of an upload, with all that is left in it. The removal is not synced. */
void upload_remove_directory(struct stored_upload *upload);

/* Remove all uploads of a bucket that has been deleted. */
void uploads_abort_all(struct served_root *root, const char *bucket);

/* These are operations of struct storage_ops. */
int dir_create_upload(struct storage *storage, const struct object_name *name,
		      const struct fields *headers, const struct checksum_scheme *scheme,
		      char id[UPLOAD_ID_SIZE], struct s3_error *error);
int dir_abort_upload(struct storage *storage, const struct object_name *name, const char *id,
		     struct s3_error *error);
int dir_list_uploads(struct storage *storage, const char *bucket, struct list_page *listing,
		     struct s3_error *error);
