/*
 * parts.h: the parts of an upload. Each is a file that is named by its number, and replaced in one
 * step. That holds either the part's bytes, or only a record of where they are in the assembly.
 */
#pragma once

#include "backend/dir/multipart/upload.h"

/* In a copied part's record: the version and the range that it was made of. */
#define PART_ORIGIN "copied-from"

struct part {
	struct object_info info;
	bool placed;	 /* its bytes are in the assembly */
	uint64_t offset; /* of its bytes, in the file that has them */
};

/* Return: a descriptor of the file that has the part's bytes, or a negative errno. */
int part_open(const struct upload *upload, unsigned number, struct part *out);

struct part_census {
	unsigned count, highest;
};

/* Return: 0 or a negative errno. */
int parts_count(const struct upload *upload, struct part_census *out);

int part_precheck(struct root *root, const struct put_request *put, struct s3_error *error);

/* Return: a descriptor to write the part in the assembly, or -1 if it needs a file of its own. */
int part_claim(struct root *root, const struct put_request *put);

/* The headers of @put, if there are any, go into the part's record. */
int part_publish(struct root *root, const struct put_request *put, struct temp *file,
		 const struct sum *sum, struct object_info *out, struct s3_error *error);

/* The same for a part that was written to @claimed. @file is empty. */
int part_publish_placed(struct root *root, const struct put_request *put, int claimed,
			struct temp *file, const struct sum *sum, struct object_info *out,
			struct s3_error *error);
