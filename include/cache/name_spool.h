/*
 * name_spool.h: an append-only list of strings that uses bounded memory. The newest strings are in
 * memory, and the rest are on disk, where they count against cache_size. A string's position stays
 * valid until the spool is cleared.
 *
 * Threading: one thread at a time.
 * Blocking:  all may wait for the disk.
 */
#pragma once

#include "cache/cache.h"

#define NAME_SPOOL_STRING_MAX 2048 /* with its NUL */

/* To initialise a spool, set @cache and zero the rest. */
struct name_spool {
	struct cache *cache;
	struct strbuf tail; /* the strings that are still in memory */
	uint64_t tail_at;   /* the position of the first of those */
	struct spill *spill;
	bool lost; /* some strings before the tail could not be written */
};

/*
 * Append @text. It stays in memory at least until the next name_spool_spill(), so it can be read
 * back even if the disk is full. Return: 0 or -ENOMEM.
 */
int name_spool_add(struct name_spool *spool, const char *text);

/*
 * Move the strings in memory to disk, if there are enough of them. If that fails, they stay in
 * memory, unless @or_lose allows them to be dropped.
 */
int name_spool_spill(struct name_spool *spool, bool or_lose);

/*
 * Read the string at the position *@at, and set *@at to the position of the next. Return: 0;
 * -ENOENT at or past the end; -EINVAL if no string starts there; or -ENOSPC or -EIO if it has been
 * lost.
 */
int name_spool_read(struct name_spool *spool, uint64_t *at, char out[NAME_SPOOL_STRING_MAX]);

/* Free all the strings. The spool can be used again. */
void name_spool_clear(struct name_spool *spool);

static inline uint64_t name_spool_len(const struct name_spool *spool)
{
	return spool->tail_at + spool->tail.len;
}
