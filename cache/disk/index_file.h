/*
 * index_file.h: the files under the two databases of cache/index. Each takes at most a quarter of
 * cache_size, and gives way to unsaved data.
 *
 * Threading: one thread at a time for each file.
 */
#pragma once

#include <sys/types.h>

#include "disk.h"

#define INDEX_PAGE_SIZE 4096
#define INDEX_SHARE 4 /* cache_size, divided by this, is the limit for each file */

struct index_file {
	/* Return: how many bytes were read before the end of the file, or a negative errno. */
	ssize_t (*read)(struct index_file *file, void *data, size_t len, uint64_t offset);
	int (*write)(struct index_file *file, const void *data, size_t len, uint64_t offset);
	uint64_t size;
};

/* The size to which a file should grow so as to hold @needed bytes. The limit must allow those. */
static inline uint64_t index_file_next_size(uint64_t needed, uint64_t limit)
{
	return MIN(align_up(needed + needed / 16, 16 * KIB), limit);
}

/*
 * The private file belongs to one mount, and has no name. It is created by the first write, and is
 * read and written in whole pages. Their checksums are kept in memory, so a read gives exactly what
 * was last written, or fails.
 *
 * @reclaim is called, on any thread, when unsaved data needs the file's space. It must not sleep,
 * and must see to it that the file is cleared soon.
 */
int index_private_create(struct disk *disk, void (*reclaim)(void *arg), void *arg,
			 struct index_file **out);
void index_private_clear(struct index_file *base);
void index_private_destroy(struct index_file *base);

/*
 * The shared file outlives the mount, and is used by all mounts of one origin and cache_dir. It is
 * counted and evicted like a block, so it may vanish whenever it is not locked. Nothing checks its
 * contents.
 */
int index_shared_create(struct disk *disk, struct index_file **out);
void index_shared_destroy(struct index_file *base);

/*
 * Open the file and shut other mounts out. Only then may it be read or written. Return: 0; -ENOENT
 * if it does not exist and @create is not set; -EAGAIN if another mount keeps it locked; or another
 * errno.
 */
int index_shared_lock(struct index_file *base, bool create);
void index_shared_unlock(struct index_file *base);

/* Delete the file, whether or not it is locked. */
void index_shared_remove(struct index_file *base);
