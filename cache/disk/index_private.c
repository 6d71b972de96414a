/* The index's private file. See index_file.h. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "index_file.h"
#include "space_limit.h"

struct private_file {
	struct index_file base;
	struct disk *disk;
	struct space_reclaimer reclaimer;
	struct io_file io;
	uint64_t reserved;
	uint32_t *crcs; /* one for each page of @reserved */
};

static struct private_file *private_of(struct index_file *file)
{
	return container_of(file, struct private_file, base);
}

static bool is_page(size_t len, uint64_t offset)
{
	return len == INDEX_PAGE_SIZE && offset % INDEX_PAGE_SIZE == 0;
}

static ssize_t read_page(struct index_file *base, void *data, size_t len, uint64_t offset)
{
	struct private_file *file = private_of(base);

	if (offset >= base->size)
		return 0;
	if (!is_page(len, offset) ||
	    TEMP_FAILURE_RETRY(pread(file->io.fd, data, len, offset)) != (ssize_t)len ||
	    cache_crc32c(data, len) != file->crcs[offset / INDEX_PAGE_SIZE])
		return -EIO;
	return len;
}

static void set_reclaimer(struct disk *disk, const struct space_reclaimer *reclaimer)
{
	ACCOUNTING_GUARD(&disk->accounting);

	disk->reclaimer = reclaimer;
}

static int grow(struct private_file *file, uint64_t needed)
{
	static const char hole[INDEX_PAGE_SIZE];
	uint64_t limit = align_down(file->disk->size_limit / INDEX_SHARE, INDEX_PAGE_SIZE);
	uint64_t size = index_file_next_size(needed, limit);
	uint32_t *crcs, hole_crc = cache_crc32c(hole, sizeof(hole));
	int ret;

	if (needed > limit)
		return SPACE_OVER_LIMIT;
	crcs = reallocarray(file->crcs, size / INDEX_PAGE_SIZE, sizeof(*crcs));
	if (!crcs)
		return -ENOMEM;
	file->crcs = crcs;
	ret = space_reserve(file->disk, RESERVE_NEW_BLOCKS, size - file->reserved);
	if (ret)
		return ret;
	if (!file->reserved)
		set_reclaimer(file->disk, &file->reclaimer);
	for (; file->reserved < size; file->reserved += INDEX_PAGE_SIZE)
		crcs[file->reserved / INDEX_PAGE_SIZE] = hole_crc;
	return 0;
}

static int write_page(struct index_file *base, const void *data, size_t len, uint64_t offset)
{
	struct private_file *file = private_of(base);
	int ret = is_page(len, offset) ? 0 : -EINVAL;

	if (!ret && file->io.fd < 0)
		ret = disk_create_file(file->disk, &file->io);
	if (!ret && offset + len > file->reserved)
		ret = grow(file, offset + len);
	if (!ret)
		ret = space_write_clean(file->disk, file->io.fd, data, len, offset);
	if (ret)
		return ret;
	file->crcs[offset / INDEX_PAGE_SIZE] = cache_crc32c(data, len);
	base->size = MAX(base->size, offset + len);
	return 0;
}

int index_private_create(struct disk *disk, void (*reclaim)(void *arg), void *arg,
			 struct index_file **out)
{
	struct private_file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	*file = (struct private_file){ .base = { .read = read_page, .write = write_page },
				       .disk = disk,
				       .reclaimer = { reclaim, arg },
				       .io = IO_NO_FILE };
	*out = &file->base;
	return 0;
}

void index_private_clear(struct index_file *base)
{
	struct private_file *file = private_of(base);

	io_file_close(&file->io);
	if (file->reserved)
		set_reclaimer(file->disk, NULL);
	space_unreserve(file->disk, RESERVE_NEW_BLOCKS, file->reserved);
	free(file->crcs);
	file->crcs = NULL;
	file->reserved = base->size = 0;
}

void index_private_destroy(struct index_file *base)
{
	index_private_clear(base);
	free(private_of(base));
}
