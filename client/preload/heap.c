/*
 * The allocator of the preload's copy of the library, which the linker substitutes for libc's.
 *
 * A signal handler may call read() while the program is inside malloc(), so read() must not use
 * that. The library allocates only a few small objects for each request to the store, and can
 * afford a mapping for each.
 */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

struct heap_block {
	size_t size;
	max_align_t data[];
};

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);
void __wrap_free(void *data);

static struct heap_block *block_of(void *data)
{
	return container_of(data, struct heap_block, data);
}

void *__wrap_malloc(size_t size)
{
	struct heap_block *block;

	if (size > PTRDIFF_MAX)
		return NULL;
	block = mmap(NULL, sizeof(*block) + size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (block == MAP_FAILED)
		return NULL;
	block->size = size;
	return block->data;
}

void *__wrap_calloc(size_t count, size_t size)
{
	size_t total;

	return __builtin_mul_overflow(count, size, &total) ? NULL : __wrap_malloc(total);
}

void *__wrap_realloc(void *old, size_t size)
{
	void *data = __wrap_malloc(size);

	if (data && old) {
		memcpy(data, old, MIN(size, block_of(old)->size));
		__wrap_free(old);
	}
	return data;
}

void __wrap_free(void *data)
{
	if (data)
		munmap(block_of(data), sizeof(struct heap_block) + block_of(data)->size);
}
