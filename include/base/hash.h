/* hash.h: uthash and utlist, set up so that running out of memory is an error and not an exit. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <stdint.h>
#include <uthash.h>
#include <utlist.h>

/* Whether the HASH_ADD that was just given the handle @hh found the memory it needed. */
#define HASH_ADDED(hh) ((hh).tbl != NULL)

/* FNV-1a. Inode numbers come from it, so it must stay the same in every release. */
static inline uint64_t hash_text(const char *text)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
	return hash;
}
