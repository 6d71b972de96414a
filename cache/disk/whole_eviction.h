/*
 * whole_eviction.h: evicting whole files (whole_file.h), which eviction.c chooses like blocks.
 *
 * The index stands for both files, and its timestamps count the hits. Those of the data file must
 * not be touched, as that would break its seal. A file whose partner is gone stands for itself.
 *
 * A whole file that any process has open is left alone. Removing it would free no space, and
 * cutting it short would give a reader the wrong size.
 */
#pragma once

#include "block_shards.h"

/* Whether @entry, a file of any kind in a shard, is a candidate for eviction. */
bool whole_eviction_allows(struct disk *disk, const struct block_file *entry);

/*
 * Free at least @wanted bytes from the end of the whole file that @name belongs to, or remove it if
 * it has no more than that. Return: the bytes freed.
 */
uint64_t whole_eviction_run(struct disk *disk, const struct cache_name *name, uint64_t wanted)
	REQUIRES(accounting_lock);
