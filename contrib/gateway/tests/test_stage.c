#include "unit.h"

#include "rdma/stage.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(one_peer_cannot_hold_every_stage) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
