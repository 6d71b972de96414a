/* checksum.h: one streaming interface to all the checksum algorithms that S3 uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/text.h"

enum checksum_kind {
	CHECKSUM_NONE,
	CHECKSUM_CRC32,
	CHECKSUM_CRC32C,
	CHECKSUM_CRC64NVME,
	CHECKSUM_SHA1,
	CHECKSUM_SHA256,
	CHECKSUM_MD5,
	CHECKSUM_KINDS,
};

#define CHECKSUM_MAX 32
#define CHECKSUM_TEXT_SIZE BASE64_SIZE(CHECKSUM_MAX)

struct checksum_info {
	const char *name;   /* "CRC32C"; its XML element is "ChecksumCRC32C" */
	const char *header; /* "x-amz-checksum-crc32c" */
	size_t size;	    /* of the binary value */
};

struct checksum {
	enum checksum_kind kind;
	uint64_t crc;
	struct evp_md_ctx_st *digest;
};

/* In all of these functions, @kind must not be CHECKSUM_NONE. */
const struct checksum_info *checksum_info(enum checksum_kind kind);

/* Return: the kind with this name in any letter case, or CHECKSUM_NONE. */
enum checksum_kind checksum_by_name(const char *name);

/* After a successful start, call checksum_finish() exactly once. */
int checksum_start(struct checksum *sum, enum checksum_kind kind);
void checksum_update(struct checksum *sum, const void *data, size_t len);

/* Write the big-endian value to @out and return its size. */
size_t checksum_finish(struct checksum *sum, uint8_t out[CHECKSUM_MAX]);

/*
 * Compute the checksum of @data in one call, and write it to @out in base64, the form that S3's
 * checksum headers use.
 */
int checksum_text(enum checksum_kind kind, const void *data, size_t len,
		  char out[CHECKSUM_TEXT_SIZE]);
