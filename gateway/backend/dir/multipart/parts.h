/*
 * parts.h: the parts of a multipart upload.
 *
 * Each part is a file in the upload's directory, named by the part's number. Uploading the part
 * again replaces that file atomically, by a rename. The file either holds the part's data, or is
 * empty and has an xattr record of where the data is in the upload's in-place file
 * (in_place_file.h).
 */
#pragma once

#include "backend/dir/files/temp_file.h"
#include "backend/dir/multipart/upload.h"

/* The field of a copied part's record that gives the ETag and the range of its source. */
#define PART_ORIGIN "copied-from"

struct stored_part {
	struct object_info info;
	bool in_place;	 /* its data is in the in-place file */
	uint64_t offset; /* where its data starts, in whichever file holds it */
};

/* Return: a descriptor of the file that holds the part's data, or a negative errno. */
int part_open(const struct stored_upload *upload, unsigned number, struct stored_part *out);

struct part_counts {
	unsigned count;
	unsigned highest; /* part number */
};

/* Return: 0 or a negative errno. */
int parts_count(const struct stored_upload *upload, struct part_counts *out);

/* Fail early if the upload does not exist, or needs another kind of checksum than @put has. */
int part_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error);

/*
 * Reserve the range @put->offset_hint in the upload's in-place file (in_place_file.h), so that the
 * part can be written straight to its offset in the object.
 * Return: a descriptor positioned at that range, or -1 if the part must go to a file of its own.
 */
int part_reserve_in_place(struct served_root *root, const struct put_request *put);

/* Durably add @file to the upload as a part. Any headers in @put go into the part's record. */
int part_commit(struct served_root *root, const struct put_request *put, struct temp_entry *file,
		const struct checksum_value *checksum, struct object_info *out,
		struct s3_error *error);

/* Like part_commit(), for a part whose data was written to @in_place_fd. @file is empty. */
int part_commit_in_place(struct served_root *root, const struct put_request *put, int in_place_fd,
			 struct temp_entry *file, const struct checksum_value *checksum,
			 struct object_info *out, struct s3_error *error);

/* This is list_parts() of struct storage_ops. */
int dir_list_parts(struct storage *storage, const struct object_name *name, const char *id,
		   struct list_page *listing, struct s3_error *error);
