/* sum.h: checksums as values, and how those of parts make up that of an object. */
#pragma once

#include "base/checksum.h"

#define CHECKSUM_HEADER_PREFIX "x-amz-checksum-"
#define CHECKSUM_ALGORITHM_HEADER "x-amz-checksum-algorithm"
#define CHECKSUM_TYPE_HEADER "x-amz-checksum-type"
#define CHECKSUM_VALUE_TEXT_SIZE (CHECKSUM_TEXT_SIZE + sizeof("-10000"))

struct checksum_value {
	enum checksum_kind kind; /* CHECKSUM_NONE: there is none */
	unsigned parts;		 /* not 0 for a composite: a sum of that many sums */
	uint8_t value[CHECKSUM_MAX];
};

/* The text is base64, followed by "-PARTS" for a composite. Return: 0 or -EINVAL. */
int checksum_value_parse(enum checksum_kind kind, const char *text, struct checksum_value *out);
void checksum_value_format(const struct checksum_value *checksum,
			   char out[CHECKSUM_VALUE_TEXT_SIZE]);

/* Compares kinds and values. Clients are free to leave out the number of parts. */
bool checksum_value_equal(const struct checksum_value *a, const struct checksum_value *b);

/* The kind that an x-amz-checksum-* header carries, or CHECKSUM_NONE. */
enum checksum_kind checksum_kind_of_header(const char *name);

/* How the sum of a multipart object is made. */
struct checksum_scheme {
	enum checksum_kind kind;
	bool composite; /* or else of all the bytes, which takes a CRC */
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

/* @scheme must name a real kind. After a successful start, finish exactly once. */
int checksum_combine_start(struct checksum_combiner *combiner,
			   const struct checksum_scheme *scheme);
void checksum_combine_part(struct checksum_combiner *combiner, const struct checksum_value *part,
			   uint64_t part_size);
void checksum_combine_finish(struct checksum_combiner *combiner, struct checksum_value *out);
