#include "base/checksum.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <string.h>

#include "config.h"

static uint64_t crc32_update(uint64_t crc, const uint8_t *data, size_t len)
{
	return crc32_gzip_refl(crc, data, len);
}

static uint64_t crc32c_update(uint64_t crc, const uint8_t *data, size_t len)
{
	/*
	 * Unlike ISA-L's other CRCs, crc32_iscsi() does not invert its state, and its length is an
	 * int.
	 */
	uint32_t state = ~crc;

	for (size_t step; len; data += step, len -= step) {
		step = MIN(len, GIB);
		state = crc32_iscsi((uint8_t *)data, step, state);
	}
	return ~state;
}

#if HAVE_ISAL_CRC64NVME
static uint64_t crc64nvme_update(uint64_t crc, const uint8_t *data, size_t len)
{
	return crc64_rocksoft_refl(crc, data, len);
}
#else
/* ISA-L has CRC64NVME only from version 2.31, so compute it here by slicing-by-8. */
static uint64_t crc64_table[8][256];

static void crc64_table_fill(void)
{
	for (unsigned byte = 0; byte < 256; byte++) {
		uint64_t crc = byte;

		for (unsigned slice = 0; slice < 8; slice++) {
			for (unsigned bit = 0; bit < 8; bit++)
				crc = crc >> 1 ^ (crc & 1 ? UINT64_C(0x9a6c9329ac4bc9b5) : 0);
			crc64_table[slice][byte] = crc;
		}
	}
}

static uint64_t crc64nvme_update(uint64_t crc, const uint8_t *data, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, crc64_table_fill);
	crc = ~crc;
	for (; len >= 8; data += 8, len -= 8) {
		uint64_t word;

		memcpy(&word, data, 8);
		word = le64toh(word) ^ crc;
		crc = 0;
#pragma GCC unroll 8
		for (unsigned i = 0; i < 8; i++)
			crc ^= crc64_table[7 - i][word >> 8 * i & 0xff];
	}
	while (len--)
		crc = crc >> 8 ^ crc64_table[0][(crc ^ *data++) & 0xff];
	return ~crc;
}
#endif

static const struct {
	struct checksum_info info;
	uint64_t (*crc)(uint64_t crc, const uint8_t *data, size_t len);
	const EVP_MD *(*digest)(void);
} kinds[CHECKSUM_KINDS] = {
	[CHECKSUM_CRC32] = { { "CRC32", "x-amz-checksum-crc32", 4 }, .crc = crc32_update },
	[CHECKSUM_CRC32C] = { { "CRC32C", "x-amz-checksum-crc32c", 4 }, .crc = crc32c_update },
	[CHECKSUM_CRC64NVME] = { { "CRC64NVME", "x-amz-checksum-crc64nvme", 8 },
				 .crc = crc64nvme_update },
	[CHECKSUM_SHA1] = { { "SHA1", "x-amz-checksum-sha1", 20 }, .digest = EVP_sha1 },
	[CHECKSUM_SHA256] = { { "SHA256", "x-amz-checksum-sha256", 32 }, .digest = EVP_sha256 },
	[CHECKSUM_MD5] = { { "MD5", "content-md5", 16 }, .digest = EVP_md5 },
};

const struct checksum_info *checksum_info(enum checksum_kind kind)
{
	return &kinds[kind].info;
}

enum checksum_kind checksum_by_name(const char *name)
{
	for (enum checksum_kind kind = CHECKSUM_NONE + 1; kind < CHECKSUM_KINDS; kind++)
		if (strcasecmp(kinds[kind].info.name, name) == 0)
			return kind;
	return CHECKSUM_NONE;
}

int checksum_start(struct checksum *sum, enum checksum_kind kind)
{
	*sum = (struct checksum){ .kind = kind };
	if (kinds[kind].crc)
		return 0;
	sum->digest = EVP_MD_CTX_new();
	if (!sum->digest)
		return -ENOMEM;
	if (!EVP_DigestInit_ex(sum->digest, kinds[kind].digest(), NULL)) {
		EVP_MD_CTX_free(sum->digest);
		return -EOPNOTSUPP; /* MD5 on a FIPS host */
	}
	return 0;
}

void checksum_update(struct checksum *sum, const void *data, size_t len)
{
	if (sum->digest)
		EVP_DigestUpdate(sum->digest, data, len);
	else
		sum->crc = kinds[sum->kind].crc(sum->crc, data, len);
}

size_t checksum_finish(struct checksum *sum, uint8_t out[CHECKSUM_MAX])
{
	size_t size = kinds[sum->kind].info.size;

	if (sum->digest) {
		EVP_DigestFinal_ex(sum->digest, out, NULL);
		EVP_MD_CTX_free(sum->digest);
		sum->digest = NULL;
	} else {
		for (size_t i = 0; i < size; i++)
			out[i] = sum->crc >> 8 * (size - 1 - i);
	}
	return size;
}

int checksum_text(enum checksum_kind kind, const void *data, size_t len,
		  char out[CHECKSUM_TEXT_SIZE])
{
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	int ret = checksum_start(&sum, kind);

	if (ret)
		return ret;
	checksum_update(&sum, data, len);
	base64_encode(value, checksum_finish(&sum, value), out);
	return 0;
}
