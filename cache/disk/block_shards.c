#include "block_shards.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RECOUNT_STEP 4096
#define LEASE_WAIT (2 * SEC)
#define LEASE_PAUSE_US 200

struct shard {
	char name[3];
	struct dir_usage *usage;
	int fd;
	uint64_t dir_bytes; /* the size of the directory itself at begin_change() */
};

static unsigned index_of(const struct cache_name *name)
{
	char digits[] = { name->text[0], name->text[1], '\0' };

	return strtoul(digits, NULL, 16);
}

static struct shard shard_at(struct disk *disk, unsigned index)
{
	struct shard shard = { .usage = &disk->accounting.table.shards[index], .fd = -1 };

	snprintf(shard.name, sizeof(shard.name), "%02x", (uint8_t)index);
	return shard;
}

static int open_dir(struct disk *disk, unsigned index)
{
	return cache_dir_open_subdir(disk->accounting.dir_fd, shard_at(disk, index).name, false);
}

static int stat_block(int dir, struct block_file *entry)
{
	if (fstatat(dir, entry->name.text, &entry->st, AT_SYMLINK_NOFOLLOW))
		return err_negative(-errno);
	return S_ISREG(entry->st.st_mode) ? 0 : -ENOENT;
}

int shard_stat(struct disk *disk, struct block_file *entry)
{
	int ret, dir = open_dir(disk, index_of(&entry->name));

	if (dir < 0)
		return dir;
	ret = stat_block(dir, entry);
	close(dir);
	return ret;
}

static int open_file(struct disk *disk, struct block_file *entry, int flags)
{
	int ret, dir = open_dir(disk, index_of(&entry->name));

	if (dir < 0)
		return dir;
	ret = stat_block(dir, entry);
	if (!ret) {
		ret = openat(dir, entry->name.text, flags | O_NOFOLLOW | O_CLOEXEC);
		ret = ret < 0 ? -errno : ret;
	}
	close(dir);
	return ret;
}

int shard_open(struct disk *disk, struct block_file *entry)
{
	return open_file(disk, entry, O_RDONLY);
}

/*
 * Eviction may hold a lease on the file for a moment (whole_eviction.c), and change its size. The
 * kernel's own wait for a lease is too long, should its holder have been stopped by a signal.
 */
int shard_open_writable(struct disk *disk, struct block_file *entry)
{
	int64_t deadline = clock_now() + LEASE_WAIT;
	int fd;

	while ((fd = open_file(disk, entry, O_RDWR | O_NONBLOCK)) == -EAGAIN &&
	       clock_now() < deadline)
		usleep(LEASE_PAUSE_US);
	if (fd < 0 || (!fcntl(fd, F_SETFL, 0) && !fstat(fd, &entry->st)))
		return fd;
	close(fd);
	return -EIO;
}

int shard_set_mtime(struct disk *disk, const struct cache_name *name, time_t mtime)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = mtime } };
	int ret, dir = open_dir(disk, index_of(name));

	if (dir < 0)
		return dir;
	ret = utimensat(dir, name->text, times, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
	close(dir);
	return ret;
}

/* Use st_size and not st_blocks, which some filesystems update only long after the write. */
static uint64_t disk_usage_of(const struct disk *disk, const struct stat *st)
{
	return align_up(st->st_size, disk->alloc_unit);
}

/* The current size and ctime of the shard directory itself. The blocks in it are not counted. */
static struct dir_usage stat_shard_dir(struct disk *disk, const struct shard *shard)
{
	struct stat st;

	if (fstatat(disk->accounting.dir_fd, shard->name, &st, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISDIR(st.st_mode))
		return (struct dir_usage){ 0 };
	return (struct dir_usage){ st.st_blocks * 512, file_time_ns(st.st_ctim) };
}

void shards_mark_stale(struct disk *disk)
{
	for (unsigned index = 0; index < SHARD_COUNT; index++) {
		struct shard shard = shard_at(disk, index);

		if (shard.usage->stamp != stat_shard_dir(disk, &shard).stamp)
			shard.usage->stamp = USAGE_STALE;
	}
}

/*
 * Open a shard in order to change or list it. If its ctime shows a change that the accounting
 * missed, other shards have probably changed too, so check them all.
 */
static int begin_change(struct disk *disk, unsigned index, bool create, struct shard *shard)
	REQUIRES(accounting_lock)
{
	struct dir_usage now;

	*shard = shard_at(disk, index);
	now = stat_shard_dir(disk, shard);
	if (shard->usage->stamp != USAGE_STALE && shard->usage->stamp != now.stamp)
		shards_mark_stale(disk);
	shard->dir_bytes = now.bytes;
	if (create && !now.stamp && mkdirat(disk->accounting.dir_fd, shard->name, 0700))
		return err_negative(-errno);
	shard->fd = open_dir(disk, index);
	return MIN(shard->fd, 0);
}

/*
 * Close the shard and update its usage. @change is the bytes of blocks added, or negative for
 * blocks removed.
 */
static void end_change(struct disk *disk, struct shard *shard, int64_t change)
	REQUIRES(accounting_lock)
{
	int64_t blocks = (int64_t)(shard->usage->bytes - shard->dir_bytes) + change;
	struct dir_usage now;

	close(shard->fd);
	if (change < 0 && blocks <= 0)
		unlinkat(disk->accounting.dir_fd, shard->name,
			 AT_REMOVEDIR); /* fails unless it is empty */
	now = stat_shard_dir(disk, shard);
	shard->usage->bytes = now.bytes + MAX(blocks, 0);
	if (shard->usage->stamp != USAGE_STALE)
		shard->usage->stamp = blocks < 0 ? USAGE_STALE : now.stamp;
}

int shard_add(struct disk *disk, const struct temp_file *temp, const struct cache_name *name)
{
	struct block_file entry = { .name = *name };
	struct shard shard;
	int linked, ret = begin_change(disk, index_of(name), true, &shard);

	if (ret)
		return ret;
	linked = temp_file_link(disk->accounting.dir_fd, temp, shard.fd, name->text);
	ret = stat_block(shard.fd, &entry);
	end_change(disk, &shard, linked || ret ? 0 : disk_usage_of(disk, &entry.st));
	return ret ? linked ?: ret : 0;
}

int shard_create(struct disk *disk, const struct cache_name *name)
{
	struct shard shard;
	int ret = begin_change(disk, index_of(name), true, &shard);

	if (ret)
		return ret;
	if (mknodat(shard.fd, name->text, S_IFREG | 0600, 0) && errno != EEXIST)
		ret = -errno;
	end_change(disk, &shard, 0);
	return ret;
}

/*
 * The kernel grants a write lease only on a file that nobody else has open, and holds back new
 * opens until the lease ends. Unlike a lock, it also sees a program that reads by passthrough and
 * has outlived its daemon or kept only a mapping.
 *
 * But the kernel takes the lease away from a mount that is stopped for long. So hold a lock as
 * well, which whole_file_open_sealed() respects.
 */
int shard_take_lease(int fd)
{
	/* An open by somebody else signals us. The default, SIGIO, would end the process. */
	if (fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_WRLCK))
		return -errno;
	return flock(fd, LOCK_EX | LOCK_NB) && errno == EAGAIN ? -EAGAIN : 0;
}

/* Allocate the @allocate bytes that come before @size; or if that is 0, truncate to @size. */
static int change_size(struct disk *disk, struct block_file *entry, int fd, uint64_t size,
		       uint64_t allocate) REQUIRES(accounting_lock)
{
	uint64_t before = disk_usage_of(disk, &entry->st);
	struct shard shard;
	int ret = begin_change(disk, index_of(&entry->name), false, &shard);

	if (ret)
		return ret;
	/* Touch the directory, so that a crash before the ledger file is written leaves a trace. */
	if (futimens(shard.fd, NULL) ||
	    (allocate ? fallocate(fd, 0, size - allocate, allocate) : ftruncate(fd, size)))
		ret = -errno;
	/* Even an allocation that fails may have made the file longer. */
	if (fstat(fd, &entry->st))
		ret = -errno;
	end_change(disk, &shard, entry->st.st_nlink ? disk_usage_of(disk, &entry->st) - before : 0);
	return ret;
}

int shard_resize(struct disk *disk, struct block_file *entry, int fd, uint64_t size)
{
	return change_size(disk, entry, fd, size, 0);
}

int shard_resize_unused(struct disk *disk, struct block_file *entry, int fd, uint64_t size)
{
	int ret = shard_take_lease(fd) ?: shard_resize(disk, entry, fd, size);

	flock(fd, LOCK_UN);
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return ret;
}

int shard_grow(struct disk *disk, struct block_file *entry, int fd, struct range range)
{
	int ret = change_size(disk, entry, fd, range.end, MAX(range_len(range), 1));

	return ret == -EOPNOTSUPP ? shard_resize_unused(disk, entry, fd, range.end) : ret;
}

void shard_mark_stale(struct disk *disk, const struct cache_name *name)
{
	shard_at(disk, index_of(name)).usage->stamp = USAGE_STALE;
}

uint64_t shard_remove(struct disk *disk, const struct block_file *entry)
{
	struct block_file now = { .name = entry->name };
	struct shard shard;
	uint64_t freed = 0;

	if (begin_change(disk, index_of(&entry->name), false, &shard))
		return 0;
	if (!stat_block(shard.fd, &now) && now.st.st_ino == entry->st.st_ino &&
	    !unlinkat(shard.fd, now.name.text, 0))
		/*
		 * Report at least one allocation unit, so that eviction counts the removal of an
		 * empty file as progress.
		 */
		freed = MAX(disk_usage_of(disk, &now.st), disk->alloc_unit);
	end_change(disk, &shard, -freed);
	return freed;
}

void shard_remove_damaged(struct disk *disk, const struct block_file *entry)
{
	if (shard_remove(disk, entry))
		shard_mark_stale(disk, &entry->name);
}

static DIR *open_listing(struct disk *disk, unsigned index) REQUIRES(accounting_lock)
{
	struct shard shard;
	DIR *dir;

	if (begin_change(disk, index, false, &shard))
		return NULL;
	dir = fdopendir(shard.fd);
	if (!dir)
		close(shard.fd);
	return dir;
}

static bool next_block(DIR *dir, unsigned index, struct block_file *out)
{
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (!cache_name_is_valid(entry->d_name))
			continue;
		memcpy(out->name.text, entry->d_name, sizeof(out->name.text));
		if (index_of(&out->name) == index && !stat_block(dirfd(dir), out))
			return true;
	}
	return false;
}

/*
 * Reset the usage of a shard that has no blocks. If another program truncated a block, removing it
 * subtracted less than had been added, and the difference would stay charged for ever.
 */
static void reset_empty_shard(struct disk *disk, unsigned index) REQUIRES(accounting_lock)
{
	struct shard shard = shard_at(disk, index);

	*shard.usage = stat_shard_dir(disk, &shard);
}

size_t shard_sample(struct disk *disk, unsigned index, struct block_file *out, size_t room,
		    bool (*wanted)(struct disk *disk, const struct block_file *entry))
{
	DIR *dir = open_listing(disk, index);
	long *cursor = &disk->sample_cursors[index];
	bool empty = !*cursor;
	size_t count = 0;

	if (!dir)
		return 0;
	if (*cursor)
		seekdir(dir, *cursor);
	for (; count < room && next_block(dir, index, &out[count]); empty = false)
		count += wanted(disk, &out[count]);
	if (empty)
		reset_empty_shard(disk, index);
	*cursor = count == room ? telldir(dir) : 0;
	closedir(dir);
	return count;
}

/* Add up the blocks of one shard, and store its usage. Return: the number of blocks. */
static size_t recount(struct disk *disk, unsigned index) REQUIRES(accounting_lock)
{
	struct shard shard = shard_at(disk, index);
	struct dir_usage usage = stat_shard_dir(disk, &shard);
	DIR *dir = usage.stamp ? open_listing(disk, index) : NULL;
	struct block_file entry;
	size_t count = 0;

	if (usage.stamp && !dir)
		return 0; /* perhaps out of descriptors; the shard stays stale */
	for (; dir && next_block(dir, index, &entry); count++)
		usage.bytes += disk_usage_of(disk, &entry.st);
	if (dir)
		closedir(dir);
	*shard.usage = usage;
	return count;
}

bool shards_recount(struct disk *disk)
{
	size_t counted = 0;

	for (unsigned index = 0; index < SHARD_COUNT; index++) {
		if (disk->accounting.table.shards[index].stamp != USAGE_STALE)
			continue;
		if (counted >= RECOUNT_STEP)
			return false;
		counted += recount(disk, index);
	}
	return true;
}
