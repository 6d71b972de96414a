/* sum.h: checksums as values, and how those of parts make up that of an object. */
#pragma once

#include "base/checksum.h"

#define SUM_HEADER_PREFIX "x-amz-checksum-"
#define SUM_ALGORITHM_HEADER "x-amz-checksum-algorithm"
#define SUM_TYPE_HEADER "x-amz-checksum-type"
#define SUM_TEXT_SIZE (CHECKSUM_TEXT_SIZE + sizeof("-10000"))

struct sum {
	enum checksum_kind kind; /* CHECKSUM_NONE: there is none */
	unsigned parts;		 /* not 0 for a composite: a sum of that many sums */
	uint8_t value[CHECKSUM_MAX];
};

/* The text is base64, followed by "-PARTS" for a composite. Return: 0 or -EINVAL. */
int sum_parse(enum checksum_kind kind, const char *text, struct sum *out);
void sum_format(const struct sum *sum, char out[SUM_TEXT_SIZE]);

/* Compares kinds and values. Clients are free to leave out the number of parts. */
bool sum_equal(const struct sum *a, const struct sum *b);

/* The kind that an x-amz-checksum-* header carries, or CHECKSUM_NONE. */
enum checksum_kind sum_kind_of_header(const char *name);

/* How the sum of a multipart object is made. */
struct sum_plan {
	enum checksum_kind kind;
	bool composite; /* or else of all the bytes, which takes a CRC */
};

bool sum_is_crc(enum checksum_kind kind);

static inline const char *sum_type_name(bool composite)
{
	return composite ? "COMPOSITE" : "FULL_OBJECT";
}

struct sum_joiner {
	struct checksum state;
	bool composite;
	unsigned parts;
};

/* @plan must name a real kind. After a successful start, finish exactly once. */
int sum_join_start(struct sum_joiner *joiner, const struct sum_plan *plan);
void sum_join(struct sum_joiner *joiner, const struct sum *part, uint64_t part_size);
void sum_join_finish(struct sum_joiner *joiner, struct sum *out);
