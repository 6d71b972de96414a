/*
 * name_spool.h: any number of strings, in bounded memory. All but its end is on disk, within
 * cache_size. A string's position stays valid until the spool is cleared.
 *
 * Threading: one thread at a time. Blocking: all may wait for the disk.
 */
#pragma once

#include "cache/cache.h"

#define NAME_SPOOL_STRING_MAX 2048 /* with its NUL */

struct name_spool { /* set the cache, and zero the rest */
	struct cache *cache;
	struct strbuf tail;
	uint64_t tail_at;
	struct spill *spill;
	bool lost; /* the disk has refused some of what came before the tail */
};

/* Return: 0 or -ENOMEM. The string can be read until the next name_spool_spill(), whatever the disk
 * does.
 */
int name_spool_add(struct name_spool *spool, const char *text);

/* Move what has been added to disk, if that is much. On failure it is kept, unless @or_lose. */
int name_spool_spill(struct name_spool *spool, bool or_lose);

/*
 * Read the string at *@at, and move that on to the next. Return: 0; -ENOENT at the end, or past
 * it; -EINVAL if no string starts there; or -ENOSPC or -EIO if it has been lost.
 */
int name_spool_read(struct name_spool *spool, uint64_t *at, char out[NAME_SPOOL_STRING_MAX]);

void name_spool_clear(struct name_spool *spool); /* frees everything, and leaves it usable */

static inline uint64_t name_spool_len(const struct name_spool *spool)
{
	return spool->tail_at + spool->tail.len;
}
