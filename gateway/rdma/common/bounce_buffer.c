#include "rdma/common/bounce_buffer.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/hash.h"

int stage_pool_init(struct stage_pool *pool, unsigned count)
{
	char *memory = mmap(NULL, STAGES_MAX * STAGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	pthread_mutex_init(&pool->lock, NULL);
	turnstile_init(&pool->turnstile, count, MAX(count / 4, 1));
	pool->free = NULL;
	for (unsigned i = 0; i < count; i++) {
		pool->stages[i] = (struct stage){ .data = memory + i * STAGE_SIZE, .index = i };
		LL_PREPEND(pool->free, &pool->stages[i]);
	}
	return 0;
}

void stage_pool_fini(struct stage_pool *pool)
{
	munmap(pool->stages[0].data, STAGES_MAX * STAGE_SIZE);
	turnstile_fini(&pool->turnstile);
	pthread_mutex_destroy(&pool->lock);
}

struct stage *stage_take(struct stage_pool *pool, struct share *share, int64_t deadline)
{
	struct stage *stage;

	if (!turnstile_enter(&pool->turnstile, share, deadline))
		return NULL;
	pthread_mutex_lock(&pool->lock);
	stage = pool->free;
	pool->free = stage->next;
	pthread_mutex_unlock(&pool->lock);
	return stage;
}

void stage_return(struct stage_pool *pool, struct share *share, struct stage *stage)
{
	pthread_mutex_lock(&pool->lock);
	LL_PREPEND(pool->free, stage);
	pthread_mutex_unlock(&pool->lock);
	turnstile_leave(&pool->turnstile, share);
}
