/*
 * The kernel grants a write lease only on a file that nobody else has open, and holds back new
 * opens until the lease ends. So a lease is both our test for a file in use and our lock on it.
 * Unlike flock(2), it also sees a program that still reads by passthrough after its daemon died.
 */
#include "whole_eviction.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "whole_file.h"

/* The lease ends when @fd is closed. Return: 0; -EAGAIN if the file is in use; or another errno. */
static int take_lease(int fd)
{
	/* An open by somebody else signals us. The default, SIGIO, would end the process. */
	return fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_WRLCK) ? -errno : 0;
}

bool whole_eviction_allows(struct disk *disk, const struct block_file *entry)
{
	enum cache_name_kind kind = cache_name_kind(&entry->name);
	struct block_file data, index;
	bool in_use;
	int fd;

	if (kind == NAME_OF_BLOCK)
		return true;
	data.name = cache_name_with_kind(&entry->name, NAME_OF_WHOLE_DATA);
	index.name = cache_name_with_kind(&entry->name, NAME_OF_WHOLE_INDEX);
	if (kind == NAME_OF_WHOLE_DATA && !shard_stat(disk, &index))
		return false;
	fd = shard_open_writable(disk, &data);
	if (fd < 0)
		return true;
	in_use = take_lease(fd) == -EAGAIN;
	close(fd);
	return !in_use;
}

/* Cut the index first, so that no entry outlives its block. Return: the bytes freed. */
static uint64_t shorten(struct disk *disk, struct block_file *data, int fd,
			struct block_file *index, uint64_t wanted) REQUIRES(accounting_lock)
{
	uint64_t size = data->st.st_size;
	uint64_t left = align_down(size - MIN(size, wanted), CACHE_BLOCK_SIZE);
	int ret, index_fd = left ? shard_open_writable(disk, index) : -1;
	struct timespec times[2];

	if (index_fd < 0)
		return 0;
	times[0] = index->st.st_atim;
	times[1] = index->st.st_mtim;
	ret = shard_resize(disk, index, index_fd, whole_index_size(left))
		      ?: shard_resize(disk, data, fd, left);
	futimens(index_fd, times);
	close(index_fd);
	return ret ? 0 : size - left;
}

uint64_t whole_eviction_run(struct disk *disk, const struct cache_name *name, uint64_t wanted)
{
	struct block_file data = { .name = cache_name_with_kind(name, NAME_OF_WHOLE_DATA) };
	struct block_file index = { .name = cache_name_with_kind(name, NAME_OF_WHOLE_INDEX) };
	int fd = shard_open_writable(disk, &data), lease = fd < 0 ? fd : take_lease(fd);
	uint64_t freed = 0;

	if (fd >= 0 && !shard_stat(disk, &index) &&
	    (uint64_t)index.st.st_size != whole_index_size(data.st.st_size))
		shard_mark_stale(disk, name);
	else if (!lease)
		freed = shorten(disk, &data, fd, &index, wanted);
	/* On a filesystem without leases, only removing the file is safe for its readers. */
	if (!freed && lease != -EAGAIN) {
		if (!shard_stat(disk, &data))
			freed += shard_remove(disk, &data);
		if (!shard_stat(disk, &index))
			freed += shard_remove(disk, &index);
	}
	if (fd >= 0)
		close(fd);
	return freed;
}
