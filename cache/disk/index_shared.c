/*
 * The index's shared file. See index_file.h.
 *
 * It is opened anew for each lock. So a mount always finds the file that has the name, and never
 * keeps the space of one that has been evicted.
 */
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "eviction.h"
#include "index_file.h"
#include "space_limit.h"

#define LOCK_WAIT SEC
#define PAUSE_MAX_US 1000

/* The holder may have been stopped by a signal. After a wait in vain, do not wait for this long. */
#define IMPATIENCE (60 * SEC)

struct shared_file {
	struct index_file base;
	struct disk *disk;
	struct block_file entry;
	int fd; /* -1 unless the file is locked */
	int64_t impatient_until;
};

static struct shared_file *shared_of(struct index_file *file)
{
	return container_of(file, struct shared_file, base);
}

static ssize_t read_bytes(struct index_file *base, void *data, size_t len, uint64_t offset)
{
	ssize_t done = TEMP_FAILURE_RETRY(pread(shared_of(base)->fd, data, len, offset));

	return done < 0 ? -errno : done;
}

static int grow(struct shared_file *file, uint64_t needed)
{
	struct disk *disk = file->disk;
	uint64_t limit = disk->size_limit / INDEX_SHARE, size = index_file_next_size(needed, limit);
	ACCOUNTING_GUARD(&disk->accounting);
	int ret =
		needed > limit ? SPACE_OVER_LIMIT : space_admit(disk, size - file->base.size, true);

	ret = ret ?: shard_resize(disk, &file->entry, file->fd, size);
	if (!ret)
		file->base.size = size;
	return ret;
}

static int write_bytes(struct index_file *base, const void *data, size_t len, uint64_t offset)
{
	struct shared_file *file = shared_of(base);
	int ret = offset + len > base->size ? grow(file, offset + len) : 0;

	return ret ?: space_write_clean(file->disk, file->fd, data, len, offset);
}

int index_shared_create(struct disk *disk, struct index_file **out)
{
	const struct block_cache_key no_object = { "", &(struct store_object){ 0 } };
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
	struct shared_file *file;
	struct cache_name name;
	int ret = cache_block_digest(&disk->config, no_object, 0, digest);

	if (ret)
		return ret;
	file = malloc(sizeof(*file));
	if (!file)
		return -ENOMEM;
	name = cache_name_from_digest(digest);
	*file = (struct shared_file){ .base = { .read = read_bytes, .write = write_bytes },
				      .disk = disk,
				      .entry.name = cache_name_of_saved_attrs(&name),
				      .fd = -1 };
	*out = &file->base;
	return 0;
}

void index_shared_destroy(struct index_file *base)
{
	free(shared_of(base));
}

static int create_empty(struct shared_file *file)
{
	struct disk *disk = file->disk;
	ACCOUNTING_GUARD(&disk->accounting);

	return space_admit(disk, disk->alloc_unit, true) ?: shard_create(disk, &file->entry.name);
}

static int wait_for_lock(struct shared_file *file, int fd)
{
	int64_t now = clock_now(), deadline = now + (now < file->impatient_until ? 0 : LOCK_WAIT);

	for (useconds_t pause = 20; flock(fd, LOCK_EX | LOCK_NB);
	     pause = MIN(2 * pause, PAUSE_MAX_US)) {
		if (errno != EAGAIN)
			return -errno;
		if (clock_now() >= deadline) {
			file->impatient_until = deadline + IMPATIENCE;
			return -EAGAIN;
		}
		usleep(pause);
	}
	file->impatient_until = 0;
	return fstat(fd, &file->entry.st) ? -errno : 0;
}

int index_shared_lock(struct index_file *base, bool create)
{
	struct shared_file *file = shared_of(base);
	int ret, fd = shard_open_writable(file->disk, &file->entry);

	if (fd == -ENOENT && create)
		fd = create_empty(file) ?: shard_open_writable(file->disk, &file->entry);
	if (fd < 0)
		return fd;
	ret = wait_for_lock(file, fd);
	if (ret) {
		close(fd);
		return ret;
	}
	file->fd = fd;
	base->size = file->entry.st.st_size;
	return 0;
}

void index_shared_unlock(struct index_file *base)
{
	struct shared_file *file = shared_of(base);

	eviction_record_hit(file->fd, &file->entry.st);
	flock(file->fd, LOCK_UN); /* a child process may have a copy of the descriptor */
	close(file->fd);
	file->fd = -1;
}

void index_shared_remove(struct index_file *base)
{
	struct shared_file *file = shared_of(base);
	ACCOUNTING_GUARD(&file->disk->accounting);

	shard_remove_damaged(file->disk, &file->entry);
}
