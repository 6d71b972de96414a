#include "common/checksum_value.h"

#include <stdio.h>
#include <string.h>

#include "base/parse.h"

/* The generator polynomials, in the CRCs' reflected bit order: the top bit stands for x^0. */
static const uint64_t polynomials[CHECKSUM_KINDS] = {
	[CHECKSUM_CRC32] = 0xedb88320,
	[CHECKSUM_CRC32C] = 0x82f63b78,
	[CHECKSUM_CRC64NVME] = UINT64_C(0x9a6c9329ac4bc9b5),
};

int checksum_value_parse(enum checksum_kind kind, const char *text, struct checksum_value *out)
{
	size_t len = strcspn(text, "-");
	uint64_t parts = 0;

	if (text[len] && (parse_u64(text + len + 1, &parts) || !parts || parts > UINT16_MAX))
		return -EINVAL;
	*out = (struct checksum_value){ .kind = kind, .parts = parts };
	if (base64_decode(text, len, out->value, CHECKSUM_MAX) !=
	    (ssize_t)checksum_info(kind)->size)
		return -EINVAL;
	return 0;
}

void checksum_value_format(const struct checksum_value *checksum,
			   char out[CHECKSUM_VALUE_TEXT_SIZE])
{
	base64_encode(checksum->value, checksum_info(checksum->kind)->size, out);
	if (checksum->parts)
		sprintf(out + strlen(out), "-%hu", (uint16_t)checksum->parts);
}

bool checksum_value_equal(const struct checksum_value *a, const struct checksum_value *b)
{
	return a->kind == b->kind && memcmp(a->value, b->value, checksum_info(a->kind)->size) == 0;
}

enum checksum_kind checksum_kind_of_header(const char *name)
{
	size_t len = strlen(CHECKSUM_HEADER_PREFIX);
	enum checksum_kind kind;

	if (strncasecmp(name, CHECKSUM_HEADER_PREFIX, len) != 0)
		return CHECKSUM_NONE;
	kind = checksum_by_name(name + len);
	return kind == CHECKSUM_MD5 ? CHECKSUM_NONE : kind;
}

bool checksum_is_crc(enum checksum_kind kind)
{
	return polynomials[kind];
}

/* The polynomial 1, in reflected bit order. */
static uint64_t poly_one(enum checksum_kind kind)
{
	return checksum_info(kind)->size == 8 ? UINT64_C(1) << 63 : UINT64_C(1) << 31;
}

/* Multiply two polynomials modulo the generator polynomial of @kind. */
static uint64_t poly_multiply(enum checksum_kind kind, uint64_t a, uint64_t b)
{
	uint64_t product = 0;

	for (uint64_t bit = poly_one(kind); bit; bit >>= 1) {
		if (a & bit)
			product ^= b;
		b = b >> 1 ^ (b & 1 ? polynomials[kind] : 0);
	}
	return product;
}

/*
 * Update @crc, the CRC of some data A, to be the CRC of A followed by B. B is not read: only its
 * CRC, @part, and its length, @size, are needed, because crc(A B) = crc(A) * x^(8 * size) + crc(B).
 * The power of x is found by repeated squaring.
 */
static void crc_append(struct checksum *crc, const struct checksum_value *part, uint64_t size)
{
	uint64_t power = poly_one(crc->kind) >> 8, tail = 0;

	for (; size; size >>= 1) {
		if (size & 1)
			crc->crc = poly_multiply(crc->kind, crc->crc, power);
		power = poly_multiply(crc->kind, power, power);
	}
	for (size_t i = 0; i < checksum_info(crc->kind)->size; i++)
		tail = tail << 8 | part->value[i];
	crc->crc ^= tail;
}

int checksum_combine_start(struct checksum_combiner *combiner, const struct checksum_scheme *scheme)
{
	*combiner = (struct checksum_combiner){ .composite = scheme->composite };
	return checksum_start(&combiner->state, scheme->kind);
}

void checksum_combine_part(struct checksum_combiner *combiner, const struct checksum_value *part,
			   uint64_t part_size)
{
	if (combiner->composite) {
		checksum_update(&combiner->state, part->value, checksum_info(part->kind)->size);
		combiner->parts++;
	} else {
		crc_append(&combiner->state, part, part_size);
	}
}

void checksum_combine_finish(struct checksum_combiner *combiner, struct checksum_value *out)
{
	*out = (struct checksum_value){ .kind = combiner->state.kind, .parts = combiner->parts };
	checksum_finish(&combiner->state, out->value);
}
