/*
 * whole_eviction.h: evicting whole files (whole_file.h), which eviction.c chooses like blocks.
 *
 * The index stands for both files, and its timestamps count the hits. Those of the data file must
 * not be touched, as that would break its seal. A file whose partner is gone stands for itself.
 *
 * A whole file that any process has open or mapped is never cut short, as that would give a reader
 * the wrong size. Nor is it normally removed, as that frees no space until it is closed.
 */
#pragma once

#include "block_shards.h"

enum eviction_verdict {
	EVICTION_ALLOWED,
	EVICTION_BY_INDEX, /* a data file, for which its index stands */
	EVICTION_BUSY,	   /* a daemon has the whole file open, for one read or write */
	EVICTION_PINNED,   /* it is open or mapped by passthrough, perhaps for a long time */
};

/* Whether @entry, a file of any kind in a shard, is a candidate for eviction. */
enum eviction_verdict whole_eviction_check(struct disk *disk, const struct block_file *entry);

/*
 * Remove the whole file that @name belongs to, even if it is open. That harms no reader.
 * Return: the bytes that are free once the file is closed.
 */
uint64_t whole_eviction_remove(struct disk *disk, const struct cache_name *name)
	REQUIRES(accounting_lock);

/*
 * Free at least @wanted bytes from the end of the whole file that @name belongs to, or remove it if
 * it has no more than that. Return: the bytes freed.
 */
uint64_t whole_eviction_run(struct disk *disk, const struct cache_name *name, uint64_t wanted)
	REQUIRES(accounting_lock);
