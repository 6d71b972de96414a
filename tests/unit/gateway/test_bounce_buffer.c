#include "unit.h"

#include "base/thread.h"
#include "rdma/common/bounce_buffer.h"

static void one_peer_cannot_hold_every_stage(void **state)
{
	struct share silent = { 0 }, other = { 0 };
	struct stage_pool pool;
	struct stage *stage;

	assert_int_equal(stage_pool_init(&pool, 8), 0);
	assert_non_null(stage_take(&pool, &silent, 0));
	stage = stage_take(&pool, &silent, 0);
	assert_non_null(stage);
	assert_null(stage_take(&pool, &silent, 0));
	assert_non_null(stage_take(&pool, &other, 0));
	stage_return(&pool, &silent, stage);
	assert_non_null(stage_take(&pool, &silent, 0));
	stage_pool_fini(&pool);
}

struct waiter {
	struct stage_pool *pool;
	struct share share;
	struct stage *stage;
};

static void *await_stage(void *arg)
{
	struct waiter *waiter = arg;

	waiter->stage = stage_take(waiter->pool, &waiter->share, FOREVER);
	return NULL;
}

static bool has_waiters(struct turnstile *turnstile)
{
	LOCK_GUARD(&turnstile->lock);

	return turnstile->waiters;
}

static void whoever_returns_a_stage_cannot_take_it_back_from_a_waiter(void **state)
{
	struct stage_pool pool;
	struct waiter waiter = { .pool = &pool };
	struct share eager = { 0 };
	struct stage *stage;
	pthread_t thread;

	assert_int_equal(stage_pool_init(&pool, 1), 0);
	stage = stage_take(&pool, &eager, 0);
	assert_int_equal(thread_start(&thread, "waiter", await_stage, &waiter), 0);
	wait_until(has_waiters(&pool.turnstile));
	stage_return(&pool, &eager, stage);
	assert_null(stage_take(&pool, &eager, 0));
	pthread_join(thread, NULL);
	assert_ptr_equal(waiter.stage, stage);
	stage_pool_fini(&pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_peer_cannot_hold_every_stage),
		cmocka_unit_test(whoever_returns_a_stage_cannot_take_it_back_from_a_waiter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
