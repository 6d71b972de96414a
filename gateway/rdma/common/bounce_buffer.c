#include "rdma/common/bounce_buffer.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/hash.h"

int bounce_pool_init(struct bounce_pool *pool, unsigned count)
{
	char *memory = mmap(NULL, BOUNCE_BUFFERS_MAX * BOUNCE_BUFFER_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	pthread_mutex_init(&pool->lock.mutex, NULL);
	fair_semaphore_init(&pool->semaphore, count, MAX(count / 4, 1));
	ASSUME_LOCKED(&pool->lock);
	pool->free = NULL;
	for (unsigned i = 0; i < count; i++) {
		pool->buffers[i] = (struct bounce_buffer){ .data = memory + i * BOUNCE_BUFFER_SIZE,
							   .index = i };
		LL_PREPEND(pool->free, &pool->buffers[i]);
	}
	return 0;
}

void bounce_pool_fini(struct bounce_pool *pool)
{
	munmap(pool->buffers[0].data, BOUNCE_BUFFERS_MAX * BOUNCE_BUFFER_SIZE);
	fair_semaphore_fini(&pool->semaphore);
	pthread_mutex_destroy(&pool->lock.mutex);
}

struct bounce_buffer *bounce_buffer_take(struct bounce_pool *pool, struct fair_share *share,
					 int64_t deadline)
{
	struct bounce_buffer *buffer;

	if (!fair_semaphore_acquire(&pool->semaphore, share, deadline))
		return NULL;
	LOCK(&pool->lock);
	buffer = pool->free;
	pool->free = buffer->next;
	UNLOCK(&pool->lock);
	return buffer;
}

void bounce_buffer_return(struct bounce_pool *pool, struct fair_share *share,
			  struct bounce_buffer *buffer)
{
	LOCK(&pool->lock);
	LL_PREPEND(pool->free, buffer);
	UNLOCK(&pool->lock);
	fair_semaphore_release(&pool->semaphore, share);
}
