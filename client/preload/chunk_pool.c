#include "chunk_pool.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/process.h"
#include "s3rdmafs.h"

enum {
	SLABS_MAX = 8,
	SLAB_CHUNKS = 4,
	SLAB_IDLE_MS = 1000
};

LOCK_CLASS(chunk_pool_lock);

struct chunk_slab {
	void *base;	/* NULL until it is needed */
	unsigned taken; /* a bit for each chunk */
	int64_t used_at;
};

static struct chunk_pool_lock lock = { PTHREAD_MUTEX_INITIALIZER };
static struct chunk_slab slabs[SLABS_MAX] GUARDED_BY(chunk_pool_lock);

/* Taking the lowest free chunk touches the fewest pages, and lets the last slabs fall idle. */
char *chunk_alloc(void)
{
	LOCK_GUARD(&lock);

	for (unsigned i = 0; i < SLABS_MAX; i++) {
		struct chunk_slab *slab = &slabs[i];
		unsigned index = __builtin_ctz(~slab->taken);

		if (index == SLAB_CHUNKS)
			continue;
		if (!slab->base && s3rdmafs_alloc(SLAB_CHUNKS * CHUNK_SIZE, &slab->base))
			return NULL;
		slab->taken |= 1u << index;
		return (char *)slab->base + index * CHUNK_SIZE;
	}
	return NULL;
}

void chunk_free(const char *chunk)
{
	LOCK_GUARD(&lock);

	for (unsigned i = 0; i < SLABS_MAX; i++) {
		uint64_t index = ((uintptr_t)chunk - (uintptr_t)slabs[i].base) / CHUNK_SIZE;

		if (slabs[i].base && index < SLAB_CHUNKS) {
			slabs[i].taken &= ~(1u << index);
			slabs[i].used_at = process_clock_ms();
		}
	}
}

/* Clear the slab first, or a child that is forked in between would unmap somebody else's memory. */
static void free_slab(struct chunk_slab *slab)
{
	void *base = slab->base;

	*slab = (struct chunk_slab){ 0 };
	s3rdmafs_free(base);
}

void chunk_pool_trim(bool work_done)
{
	int64_t now = process_clock_ms();
	LOCK_GUARD(&lock);

	for (unsigned i = 0; i < SLABS_MAX; i++)
		work_done &= !slabs[i].taken;
	for (unsigned i = 1; i < SLABS_MAX; i++)
		if (slabs[i].base && !slabs[i].taken &&
		    (work_done || now - slabs[i].used_at >= SLAB_IDLE_MS))
			free_slab(&slabs[i]);
}

void chunk_pool_forget(void)
{
	ASSUME_LOCKED(&lock);
	for (unsigned i = 0; i < SLABS_MAX; i++) {
		if (slabs[i].base)
			munmap(slabs[i].base, SLAB_CHUNKS * CHUNK_SIZE);
		slabs[i] = (struct chunk_slab){ 0 };
	}
	pthread_mutex_init(&lock.mutex, NULL);
}
