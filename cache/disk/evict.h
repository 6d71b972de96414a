/*
 * evict.h: which blocks go. The policy needs no index: it judges a few blocks at a time, by a
 * small count of their hits, the heat, which is kept in the low bits of each file's mtime.
 */
#pragma once

#include "shard.h"

/* These need no lock. */
int evict_note_new(int fd);
void evict_note_hit(int fd, const struct stat *st);

/*
 * Remove blocks from one sample, with the ledger's lock held, and stop at @wanted bytes.
 * Return: the bytes freed, which may be fewer; 0 only if there is nothing to remove.
 */
uint64_t evict_some(struct disk *disk, uint64_t wanted);
