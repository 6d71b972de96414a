/* hash.h: uthash and utlist, set up so that running out of memory is an error and not an exit. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <stdint.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

/* Whether the last HASH_ADD of the item with the handle @hh succeeded, or ran out of memory. */
#define HASH_ADDED(hh) ((hh).tbl != NULL)

/*
 * FNV-1a. Inode numbers and the ucx protocol depend on its values, so they must stay the same in
 * every release.
 */
static inline uint64_t hash_bytes(const void *data, size_t len)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}
