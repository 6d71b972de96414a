/*
 * tape.h: any number of strings, in bounded memory. All but its end is on disk, within
 * cache_size. A string's position stays valid until the tape is cleared.
 *
 * Threading: one thread at a time. Blocking: all may wait for the disk.
 */
#pragma once

#include "cache/cache.h"

#define TAPE_STRING_MAX 2048 /* with its NUL */

struct tape { /* set the cache, and zero the rest */
	struct cache *cache;
	struct strbuf tail;
	uint64_t tail_at;
	struct spill *spill;
	bool lost; /* the disk has refused some of what came before the tail */
};

/* Return: 0 or -ENOMEM. The string can be read until the next tape_stow(), whatever the disk does.
 */
int tape_add(struct tape *tape, const char *text);

/* Move what has been added to disk, if that is much. On failure it is kept, unless @or_lose. */
int tape_stow(struct tape *tape, bool or_lose);

/*
 * Read the string at *@at, and move that on to the next. Return: 0; -ENOENT at the end, or past
 * it; -EINVAL if no string starts there; or -ENOSPC or -EIO if it has been lost.
 */
int tape_read(struct tape *tape, uint64_t *at, char out[TAPE_STRING_MAX]);

void tape_clear(struct tape *tape); /* frees everything, and leaves it usable */

static inline uint64_t tape_len(const struct tape *tape)
{
	return tape->tail_at + tape->tail.len;
}
