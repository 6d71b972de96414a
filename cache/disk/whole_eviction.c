#include "whole_eviction.h"

#include <unistd.h>

#include "whole_file.h"

static bool is_open(struct disk *disk, struct block_file *file)
{
	int fd = shard_open_writable(disk, file);
	bool in_use;

	if (fd < 0)
		return false;
	in_use = shard_take_lease(fd) == -EAGAIN;
	close(fd);
	return in_use;
}

/* A daemon opens both files to read or write blocks, whereas passthrough holds only the data. */
enum eviction_verdict whole_eviction_check(struct disk *disk, const struct block_file *entry)
{
	enum cache_name_kind kind = cache_name_kind(&entry->name);
	struct block_file data, index;

	if (kind == NAME_OF_BLOCK)
		return EVICTION_ALLOWED;
	data.name = cache_name_with_kind(&entry->name, NAME_OF_WHOLE_DATA);
	index.name = cache_name_with_kind(&entry->name, NAME_OF_WHOLE_INDEX);
	if (kind == NAME_OF_WHOLE_DATA && !shard_stat(disk, &index))
		return EVICTION_BY_INDEX;
	if (!is_open(disk, &data))
		return EVICTION_ALLOWED;
	return is_open(disk, &index) ? EVICTION_BUSY : EVICTION_PINNED;
}

uint64_t whole_eviction_remove(struct disk *disk, const struct cache_name *name)
{
	struct block_file data = { .name = cache_name_with_kind(name, NAME_OF_WHOLE_DATA) };
	struct block_file index = { .name = cache_name_with_kind(name, NAME_OF_WHOLE_INDEX) };
	uint64_t freed = shard_stat(disk, &data) ? 0 : shard_remove(disk, &data);

	return freed + (shard_stat(disk, &index) ? 0 : shard_remove(disk, &index));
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
	int fd = shard_open_writable(disk, &data), lease = fd < 0 ? fd : shard_take_lease(fd);
	uint64_t freed = 0;

	if (fd >= 0 && !shard_stat(disk, &index) &&
	    (uint64_t)index.st.st_size != whole_index_size(data.st.st_size))
		shard_mark_stale(disk, name);
	else if (!lease)
		freed = shorten(disk, &data, fd, &index, wanted);
	/* On a filesystem without leases, only removing the file is safe for its readers. */
	if (!freed && lease != -EAGAIN)
		freed = whole_eviction_remove(disk, name);
	if (fd >= 0)
		close(fd);
	return freed;
}
