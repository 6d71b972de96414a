/*
 * parts.h: the parts of an upload. Each is a file that is named by its number, and replaced in one
 * step. That holds either the part's bytes, or only a record of where they are in the assembly.
 */
#pragma once

#include "backend/dir/multipart/upload.h"

/* In a copied part's record: the version and the range that it was made of. */
#define PART_ORIGIN "copied-from"

struct stored_part {
	struct object_info info;
	bool in_place;	 /* its bytes are in the assembly */
	uint64_t offset; /* of its bytes, in the file that has them */
};

/* Return: a descriptor of the file that has the part's bytes, or a negative errno. */
int part_open(const struct stored_upload *upload, unsigned number, struct stored_part *out);

struct part_counts {
	unsigned count, highest;
};

/* Return: 0 or a negative errno. */
int parts_count(const struct stored_upload *upload, struct part_counts *out);

int part_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error);

/* Return: a descriptor to write the part in the assembly, or -1 if it needs a file of its own. */
int part_reserve_in_place(struct served_root *root, const struct put_request *put);

/* The headers of @put, if there are any, go into the part's record. */
int part_commit(struct served_root *root, const struct put_request *put, struct temp_file *file,
		const struct checksum_value *checksum, struct object_info *out,
		struct s3_error *error);

/* The same for a part that was written to @in_place_fd. @file is empty. */
int part_commit_in_place(struct served_root *root, const struct put_request *put, int in_place_fd,
			 struct temp_file *file, const struct checksum_value *checksum,
			 struct object_info *out, struct s3_error *error);
