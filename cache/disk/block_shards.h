/*
 * block_shards.h: the directories that hold the blocks, and their tallies in the ledger.
 *
 * A directory whose ctime is not the one in its tally was changed by somebody else, or by a mount
 * that died before it could say so. Its tally is then stale until it has been counted again.
 *
 * Threading: any thread, with the ledger's lock unless it says otherwise.
 */
#pragma once

#include <sys/stat.h>

#include "base/clock.h"
#include "disk_private.h"

struct shard_entry {
	struct cache_name name;
	struct stat st;
};

static inline int64_t shard_time(struct timespec time)
{
	return (uint64_t)time.tv_sec * SEC + time.tv_nsec;
}

/* These need no lock. Only a regular file is a block; anything else gives -ENOENT. */
int shard_stat(struct disk *disk, struct shard_entry *entry);
int shard_open(struct disk *disk, struct shard_entry *entry); /* Return: a descriptor */
int shard_set_mtime(struct disk *disk, const struct cache_name *name, time_t mtime);

/* Give @temp its name. It is no error if the block is there already. */
int shard_add(struct disk *disk, const struct temp_file *temp, const struct cache_name *name);

/* Remove the block, if it is still the file that @entry saw. Return: the bytes that it took. */
uint64_t shard_remove(struct disk *disk, const struct shard_entry *entry);

/* The same, for a block whose size may no longer be what was tallied. */
void shard_remove_damaged(struct disk *disk, const struct shard_entry *entry);

/* List up to @room blocks of a shard, going on from where the last call ended. */
size_t shard_sample(struct disk *disk, unsigned index, struct shard_entry *out, size_t room);

/* Find the stale tallies, at the cost of one stat(2) for each shard. */
void shards_audit(struct disk *disk);

/* Count stale shards, but give up after some thousand blocks. Return: whether none is left. */
bool shards_recount(struct disk *disk);
