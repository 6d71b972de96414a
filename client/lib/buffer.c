#include "buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process.h"
#include "s3rdmafs.h"

struct buffer_mapping {
	char *start;
	size_t len;
	bool shared; /* if so, the mapping begins @offset bytes into @segment */
	struct segment_name segment;
	uint64_t offset;
	struct buffer_mapping *next;
};

struct client_buffer {
	struct huge_map map;

	struct buffer_mapping *mappings GUARDED_BY(library_lock); /* in the order of addresses */
	uint64_t generation GUARDED_BY(library_lock);		  /* see s3rdmafs_generation() */
	bool unfenced
		GUARDED_BY(library_lock); /* a fence has failed, so any read could be spoilt */

	/* process_generation() and process_forks() when the segments were created. */
	unsigned owner GUARDED_BY(library_lock);
	uint64_t forks GUARDED_BY(library_lock);
};

/* Sorted by address. tsearch(3) would call libc's allocator, which the preload must avoid. */
static struct client_buffer **buffers GUARDED_BY(library_lock);
static size_t buffer_count GUARDED_BY(library_lock);

/* Return: the index of the first buffer that ends after @address. */
static size_t search_locked(const void *address) REQUIRES(library_lock)
{
	size_t low = 0, high = buffer_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct huge_map *map = &buffers[middle]->map;

		if ((uintptr_t)map->base + map->len <= (uintptr_t)address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct client_buffer *find_locked(const void *address) REQUIRES(library_lock)
{
	size_t at = search_locked(address);

	if (at == buffer_count || (uintptr_t)address < (uintptr_t)buffers[at]->map.base)
		return NULL;
	return buffers[at];
}

static int insert_locked(struct client_buffer *buffer) REQUIRES(library_lock)
{
	size_t at = search_locked(buffer->map.base);
	struct client_buffer **grown = realloc(buffers, (buffer_count + 1) * sizeof(void *));

	if (!grown)
		return -ENOMEM;
	buffers = grown;
	memmove(&buffers[at + 1], &buffers[at], (buffer_count++ - at) * sizeof(void *));
	buffers[at] = buffer;
	return 0;
}

static void remove_locked(const struct client_buffer *buffer) REQUIRES(library_lock)
{
	size_t at = search_locked(buffer->map.base);

	memmove(&buffers[at], &buffers[at + 1], (--buffer_count - at) * sizeof(void *));
}

static struct buffer_mapping *mapping_at_locked(struct client_buffer *buffer, const char *address)
	REQUIRES(library_lock)
{
	struct buffer_mapping *mapping = buffer->mappings;

	while (address >= mapping->start + mapping->len)
		mapping = mapping->next;
	return mapping;
}

/* Put fresh, zeroed pages at the addresses of @mapping. */
static int map_fresh_pages(struct buffer_mapping *mapping)
{
	mapping->offset = 0;
	mapping->shared = segment_create(mapping->start, mapping->len, &mapping->segment) == 0;
	if (mapping->shared || mmap(mapping->start, mapping->len, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
		return 0;
	return -ENOMEM;
}

/*
 * Free the pages of a range now. The daemon and the gateway keep a segment mapped for a moment
 * after its last read, and a program that allocates and frees quickly would pile those up. After a
 * fork, though, another process may still need the pages.
 */
static void discard_locked(const struct client_buffer *buffer, void *data, size_t len)
	REQUIRES(library_lock)
{
	if (buffer->forks == process_forks())
		madvise(data, len, MADV_REMOVE);
}

/* Nobody else may know of the buffer. */
static void destroy(struct client_buffer *buffer)
{
	ASSUME_LOCKED(&process_lock);
	while (buffer->mappings) {
		struct buffer_mapping *mapping = buffer->mappings;

		buffer->mappings = mapping->next;
		free(mapping);
	}
	huge_map_free(&buffer->map);
	free(buffer);
}

static int create_locked(size_t len, struct client_buffer **out) REQUIRES(library_lock)
{
	struct client_buffer *buffer = calloc(1, sizeof(*buffer));
	int ret = buffer ? huge_map_reserve(len, &buffer->map) : -ENOMEM;
	struct buffer_mapping **link = buffer ? &buffer->mappings : NULL;

	for (size_t at = 0; at < len && !ret; at += SEGMENT_MAX) {
		struct buffer_mapping *mapping = calloc(1, sizeof(*mapping));

		if (!mapping) {
			ret = -ENOMEM;
			break;
		}
		mapping->start = buffer->map.base + at;
		mapping->len = MIN(len - at, SEGMENT_MAX);
		*link = mapping;
		link = &mapping->next;
		ret = map_fresh_pages(mapping);
	}
	if (ret) {
		if (buffer)
			destroy(buffer);
		return ret;
	}
	buffer->owner = process_generation();
	buffer->forks = process_forks();
	*out = buffer;
	return 0;
}

int s3rdmafs_alloc(size_t size, void **out)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	struct client_buffer *buffer;
	LOCK_GUARD(&process_lock);
	int ret;

	if (!size)
		return -EINVAL;
	/* An absurd size would otherwise use up all the segments that the host allows. */
	if (size > ram || size > PTRDIFF_MAX)
		return -ENOMEM;
	ret = create_locked(align_up(size, getpagesize()), &buffer);
	if (ret)
		return ret;
	if (insert_locked(buffer)) {
		destroy(buffer);
		return -ENOMEM;
	}
	*out = buffer->map.base;
	return 0;
}

void s3rdmafs_free(void *data)
{
	LOCK_GUARD(&process_lock);
	struct client_buffer *buffer = data ? find_locked(data) : NULL;

	if (!buffer)
		return;
	remove_locked(buffer);
	discard_locked(buffer, buffer->map.base, buffer->map.len);
	destroy(buffer);
}

uint64_t s3rdmafs_generation(const void *address)
{
	LOCK_GUARD(&process_lock);
	const struct client_buffer *buffer = find_locked(address);

	return buffer ? buffer->generation : 0;
}

/* Replace @mapping by a copy, in one step, so that other threads can go on reading it. */
static int copy_mapping(struct buffer_mapping *mapping)
{
	struct buffer_mapping copy = *mapping;
	struct huge_map scratch;
	int ret = huge_map_reserve(mapping->len, &scratch);

	if (ret)
		return ret;
	copy.start = scratch.base;
	ret = map_fresh_pages(&copy);
	if (!ret) {
		huge_map_fault_in(&scratch, 0, copy.len);
		memcpy(copy.start, mapping->start, copy.len);
		ret = move_mapping(copy.start, copy.len, mapping->start);
	}
	if (!ret) {
		scratch.base = NULL; /* nothing is left there to unmap */
		copy.start = mapping->start;
		*mapping = copy;
	}
	huge_map_free(&scratch);
	return ret;
}

int buffer_claim(void *data, size_t len)
{
	LOCK_GUARD(&process_lock);
	struct client_buffer *buffer = find_locked(data);

	if (!buffer || len > (size_t)(buffer->map.base + buffer->map.len - (char *)data))
		return -EFAULT;
	if (buffer->unfenced)
		return -ENOMEM;
	if (buffer->owner == process_generation())
		return 0;
	buffer->generation++;
	for (struct buffer_mapping *mapping = buffer->mappings; mapping; mapping = mapping->next)
		if (copy_mapping(mapping))
			return -ENOMEM;
	buffer->owner = process_generation();
	buffer->forks = process_forks();
	return 0;
}

int buffer_expose(void *data, size_t len, bool pinned, struct buffer_window *out)
{
	struct buffer_mapping mapping = { 0 };
	struct client_buffer *buffer;
	size_t skip;

	LOCK(&process_lock);
	buffer = find_locked(data);
	if (buffer)
		mapping = *mapping_at_locked(buffer, data);
	UNLOCK(&process_lock);
	if (!mapping.shared)
		return -EFAULT;
	skip = (char *)data - mapping.start;
	*out = (struct buffer_window){ .segment = mapping.segment,
				       .offset = mapping.offset + skip,
				       .len = MIN(len, mapping.len - skip) };
	if (pinned)
		huge_map_fault_in(&buffer->map, mapping.start - buffer->map.base, mapping.len);
	else
		huge_map_fault_in(&buffer->map, (char *)data - buffer->map.base, out->len);
	return 0;
}

/* Cut @mapping in two at @at, unless it begins or ends there. */
static int split(struct buffer_mapping *mapping, char *at)
{
	size_t head = at - mapping->start;
	struct buffer_mapping *tail;

	if (!head || head == mapping->len)
		return 0;
	tail = malloc(sizeof(*tail));
	if (!tail)
		return -ENOMEM;
	*tail = *mapping;
	tail->start = at;
	tail->len -= head;
	tail->offset += head;
	mapping->len = head;
	mapping->next = tail;
	return 0;
}

int buffer_fence(void *data, size_t len)
{
	LOCK_GUARD(&process_lock);
	struct client_buffer *buffer = find_locked(data);
	struct buffer_mapping *mapping;
	int ret;

	if (!buffer)
		return 0;
	mapping = mapping_at_locked(buffer, data);
	ret = split(mapping, (char *)data + len) ?: split(mapping, data);
	if (!ret) {
		discard_locked(buffer, data, len);
		buffer->generation++;
		ret = map_fresh_pages(mapping_at_locked(buffer, data));
	}
	if (ret)
		buffer->unfenced = true;
	else
		huge_map_fault_in_small(&buffer->map, (char *)data - buffer->map.base, len);
	return ret;
}

void buffer_forget_all(void)
{
	ASSUME_LOCKED(&process_lock);
	buffers = NULL;
	buffer_count = 0;
}
