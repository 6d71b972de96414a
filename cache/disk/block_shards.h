/*
 * block_shards.h: the files of cached blocks, which are spread over 256 shard directories by the
 * first two digits of their names. Adding and removing them here keeps the space accounting right.
 *
 * The two files of a whole file (whole_file.h) are kept and counted just as blocks are.
 *
 * The accounting stores each shard's size together with the directory's ctime. If the ctime no
 * longer matches, the directory was changed by another program, or by a mount that died before it
 * could update the ledger file. The size is then marked stale until the shard is counted again.
 *
 * Threading: any thread.
 */
#pragma once

#include <sys/stat.h>

#include "disk_private.h"

/* The name of a block's file, and what stat(2) said about it. */
struct block_file {
	struct cache_name name;
	struct stat st;
};

/*
 * Look up or open the block @entry->name, and fill in @entry->st. Anything but a regular file gives
 * -ENOENT.
 */
int shard_stat(struct disk *disk, struct block_file *entry);
int shard_open(struct disk *disk, struct block_file *entry); /* Return: a descriptor */
int shard_open_writable(struct disk *disk, struct block_file *entry);
int shard_set_mtime(struct disk *disk, const struct cache_name *name, time_t mtime);

/* Link @temp into its shard as the block @name. It is not an error if that block exists already. */
int shard_add(struct disk *disk, const struct temp_file *temp, const struct cache_name *name)
	REQUIRES(accounting_lock);

/* Make an empty file named @name, unless there is one. */
int shard_create(struct disk *disk, const struct cache_name *name) REQUIRES(accounting_lock);

/*
 * Make sure that nobody else has the file @fd open or can lend it to the kernel, until @fd is
 * closed. Return: 0; -EAGAIN if the file is in use; or another errno if the filesystem has no
 * leases.
 */
int shard_take_lease(int fd);

/*
 * These three change the size of @entry, which is open for writing as @fd, and fill in @entry->st
 * again. The accounting lock does not keep other mounts out for ever, so the file may be longer
 * than the caller thinks, and a program may be reading it by passthrough.
 *
 * shard_resize() is therefore only for an index, or for a file on which the caller has a lease.
 * shard_resize_unused() takes a lease for the call, and fails if it cannot.
 * shard_grow() makes the file reach the end of @range, and never cuts a file that is in use.
 */
int shard_resize(struct disk *disk, struct block_file *entry, int fd, uint64_t size)
	REQUIRES(accounting_lock);
int shard_resize_unused(struct disk *disk, struct block_file *entry, int fd, uint64_t size)
	REQUIRES(accounting_lock);
int shard_grow(struct disk *disk, struct block_file *entry, int fd, struct range range)
	REQUIRES(accounting_lock);

/* Have the shard of @name counted again, because another program has changed that file's size. */
void shard_mark_stale(struct disk *disk, const struct cache_name *name) REQUIRES(accounting_lock);

/*
 * Remove the block, unless its file has been replaced since @entry was filled in.
 * Return: the bytes freed, or 0 if nothing was removed.
 */
uint64_t shard_remove(struct disk *disk, const struct block_file *entry) REQUIRES(accounting_lock);

/*
 * Remove a damaged block. Its size may have changed since it was counted, so mark its shard stale.
 */
void shard_remove_damaged(struct disk *disk, const struct block_file *entry)
	REQUIRES(accounting_lock);

/*
 * List up to @room blocks of the shard @index that are @wanted, and return how many. Each call
 * continues where the last one for that shard stopped. After reaching the end, the next call starts
 * from the beginning.
 */
size_t shard_sample(struct disk *disk, unsigned index, struct block_file *out, size_t room,
		    bool (*wanted)(struct disk *disk, const struct block_file *entry))
	REQUIRES(accounting_lock);

/*
 * Mark a shard as stale if its directory has changed. This checks every shard, with one stat(2)
 * each.
 */
void shards_mark_stale(struct disk *disk) REQUIRES(accounting_lock);

/*
 * Count the stale shards again, but stop after a few thousand blocks so that the lock is not held
 * for long. Return: false if it stopped early, and should be called again.
 */
bool shards_recount(struct disk *disk) REQUIRES(accounting_lock);
