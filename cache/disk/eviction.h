/*
 * eviction.h: which blocks go. The policy needs no index: it judges a few blocks at a time, by a
 * small count of their hits, the heat, which is kept in the low bits of each file's mtime.
 * Its atime is when it was last used.
 */
#pragma once

#include "block_shards.h"

/* These need no lock. */
int evict_note_new(int fd);
void evict_note_hit(int fd, const struct stat *st);

/* The rest need the ledger's lock. */
void evict_note_added(struct disk *disk, const struct cache_name *name);

/*
 * Remove blocks from one sample, and stop at @wanted bytes.
 * Return: the bytes freed, which may be fewer; 0 only if there is nothing to remove.
 */
uint64_t evict_some(struct disk *disk, uint64_t wanted);
