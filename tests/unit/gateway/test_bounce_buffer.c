/* Tests that the gateway's bounce buffers are shared fairly between peers. */
#include "unit.h"

#include "base/thread.h"
#include "rdma/common/bounce_buffer.h"

static void one_peer_cannot_hold_every_buffer(void **state)
{
	struct fair_share silent = { 0 }, other = { 0 };
	struct bounce_pool pool;
	struct bounce_buffer *buffer;

	assert_int_equal(bounce_pool_init(&pool, 8), 0);
	assert_non_null(bounce_buffer_take(&pool, &silent, 0));
	buffer = bounce_buffer_take(&pool, &silent, 0);
	assert_non_null(buffer);
	assert_null(bounce_buffer_take(&pool, &silent, 0));
	assert_non_null(bounce_buffer_take(&pool, &other, 0));
	bounce_buffer_return(&pool, &silent, buffer);
	assert_non_null(bounce_buffer_take(&pool, &silent, 0));
	bounce_pool_fini(&pool);
}

struct buffer_waiter {
	struct bounce_pool *pool;
	struct fair_share share;
	struct bounce_buffer *buffer;
};

static void *await_buffer(void *arg)
{
	struct buffer_waiter *waiter = arg;

	waiter->buffer = bounce_buffer_take(waiter->pool, &waiter->share, FOREVER);
	return NULL;
}

static bool has_waiters(struct fair_semaphore *semaphore)
{
	LOCK_GUARD(&semaphore->lock);

	return semaphore->waiters;
}

static void a_returned_buffer_goes_to_the_waiting_thread(void **state)
{
	struct bounce_pool pool;
	struct buffer_waiter waiter = { .pool = &pool };
	struct fair_share eager = { 0 };
	struct bounce_buffer *buffer;
	pthread_t thread;

	assert_int_equal(bounce_pool_init(&pool, 1), 0);
	buffer = bounce_buffer_take(&pool, &eager, 0);
	assert_int_equal(thread_start(&thread, "waiter", await_buffer, &waiter), 0);
	wait_until(has_waiters(&pool.semaphore));
	bounce_buffer_return(&pool, &eager, buffer);
	assert_null(bounce_buffer_take(&pool, &eager, 0));
	pthread_join(thread, NULL);
	assert_ptr_equal(waiter.buffer, buffer);
	bounce_pool_fini(&pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_peer_cannot_hold_every_buffer),
		cmocka_unit_test(a_returned_buffer_goes_to_the_waiting_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
