#include "rdma/stage.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/thread.h"

int stage_pool_init(struct stage_pool *pool, unsigned count)
{
	char *memory = mmap(NULL, STAGES_MAX * STAGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->returned, NULL);
	pool->count = count;
	pool->share_max = MAX(count / 4, 1);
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
	pthread_cond_destroy(&pool->returned);
	pthread_mutex_destroy(&pool->lock);
}

unsigned stage_pool_taken(struct stage_pool *pool)
{
	LOCK_GUARD(&pool->lock);
	struct stage *stage;
	unsigned spare;

	LL_COUNT(pool->free, stage, spare);
	return pool->count - spare;
}

struct stage *stage_take(struct stage_pool *pool, struct stage_share *share, int64_t deadline)
{
	LOCK_GUARD(&pool->lock);
	struct stage *stage;

	while (!pool->free || share->held >= pool->share_max)
		if (cond_wait_until(&pool->returned, &pool->lock, deadline))
			return NULL;
	stage = pool->free;
	pool->free = stage->next;
	share->held++;
	return stage;
}

void stage_return(struct stage_pool *pool, struct stage_share *share, struct stage *stage)
{
	LOCK_GUARD(&pool->lock);

	LL_PREPEND(pool->free, stage);
	share->held--;
	pthread_cond_broadcast(&pool->returned);
}

void stage_recharge(struct stage_pool *pool, struct stage_share *from, struct stage_share *to)
{
	LOCK_GUARD(&pool->lock);

	from->held--;
	to->held++;
	pthread_cond_broadcast(&pool->returned);
}
