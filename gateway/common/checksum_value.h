/*
 * checksum_value.h: checksums that have been computed. This covers their text form in S3's headers,
 * and how the checksums of a multipart upload's parts combine into the object's checksum.
 */
#pragma once

#include "base/checksum.h"

#define CHECKSUM_HEADER_PREFIX "x-amz-checksum-"
#define CHECKSUM_ALGORITHM_HEADER "x-amz-checksum-algorithm"
#define CHECKSUM_TYPE_HEADER "x-amz-checksum-type"
#define CHECKSUM_VALUE_TEXT_SIZE (CHECKSUM_TEXT_SIZE + sizeof("-10000"))

struct checksum_value {
	enum checksum_kind kind; /* CHECKSUM_NONE if there is no checksum */
	unsigned parts;		 /* the number of parts if it is composite, or else 0 */
	uint8_t value[CHECKSUM_MAX];
};

/* The text form is base64, followed by "-PARTS" if it is composite. Return: 0 or -EINVAL. */
int checksum_value_parse(enum checksum_kind kind, const char *text, struct checksum_value *out);
void checksum_value_format(const struct checksum_value *checksum,
			   char out[CHECKSUM_VALUE_TEXT_SIZE]);

/* Compares the kinds and values, but not the numbers of parts, which clients may leave out. */
bool checksum_value_equal(const struct checksum_value *a, const struct checksum_value *b);

/* The kind of checksum that the x-amz-checksum-* header @name carries, or CHECKSUM_NONE. */
enum checksum_kind checksum_kind_of_header(const char *name);

/* How the checksum of a multipart object is made from its parts. */
struct checksum_scheme {
	enum checksum_kind kind;

	/*
	 * If true, the result is a checksum of the parts' checksums. If false, it is a checksum of
	 * all of the object's bytes, which can be derived from the parts only with a CRC.
	 */
	bool composite;
};

bool checksum_is_crc(enum checksum_kind kind);

static inline const char *checksum_type_name(bool composite)
{
	return composite ? "COMPOSITE" : "FULL_OBJECT";
}

struct checksum_combiner {
	struct checksum state;
	bool composite;
	unsigned parts;
};

/*
 * Start, add the checksum of each part in order, and finish. The kind in @scheme must not be
 * CHECKSUM_NONE. After a successful start, finish exactly once.
 */
int checksum_combine_start(struct checksum_combiner *combiner,
			   const struct checksum_scheme *scheme);
void checksum_combine_part(struct checksum_combiner *combiner, const struct checksum_value *part,
			   uint64_t part_size);
void checksum_combine_finish(struct checksum_combiner *combiner, struct checksum_value *out);
