/* Allocating extents from the pool. */
#include "unit.h"

#include "extent.h"

#define BLOCK (2 * MIB)
#define POOL (2 * BLOCK + 768 * KIB)

static struct event freed;
static struct pool *pool;

static int create_pool(void **state)
{
	struct err err;

	event_init(&freed);
	return pool_create(fabric_http(), POOL, BLOCK, &freed, &pool, &err);
}

static int destroy_pool(void **state)
{
	struct pool_usage usage;

	pool_usage(pool, &usage);
	pool_destroy(pool);
	event_fini(&freed);
	return usage.used != 0;
}

static struct buf *take(size_t len)
{
	struct buf *buf = try_extent(pool, len, 0);

	assert_non_null(buf);
	return buf;
}

static const struct fabric_block *block_of(const struct buf *buf)
{
	return buf->memory;
}

static void every_page_can_be_had_and_no_more(void **state)
{
	static struct buf *bufs[POOL / POOL_UNIT];

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = take(1);
	assert_null(try_extent(pool, 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		buf_put(bufs[i]);
	assert_null(try_extent(pool, BLOCK + 1, 0));
	buf_put(take(BLOCK));
}

static void small_extents_are_small_and_apart(void **state)
{
	struct buf *small = take(20000), *large = take(MIB);

	assert_int_equal(small->len, 32 * KIB);
	assert_ptr_not_equal(block_of(small), block_of(large));
	buf_put(small);
	buf_put(large);
}

static void a_skipped_block_stays_whole(void **state)
{
	struct buf *first = try_extent(pool, BLOCK, 1);

	assert_non_null(first);
	assert_null(try_extent(pool, MIB, 1));
	buf_put(take(BLOCK));
	buf_put(first);
}

static void extents_never_overlap(void **state)
{
	struct buf *held[64] = { NULL };
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		size_t slot = pick(&seed, ARRAY_SIZE(held));
		struct buf *buf;

		buf_put(held[slot]);
		held[slot] = NULL;
		buf = try_extent(pool, 1 + pick(&seed, POOL_UNIT << pick(&seed, 10)), 0);
		if (!buf)
			continue;
		assert_true(buf->data + buf->len <= block_of(buf)->base + block_of(buf)->len);
		for (size_t i = 0; i < ARRAY_SIZE(held); i++)
			assert_true(!held[i] || held[i]->data >= buf->data + buf->len ||
				    buf->data >= held[i]->data + held[i]->len);
		held[slot] = buf;
	}
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		buf_put(held[i]);
}

int main(void)
{
#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, create_pool, destroy_pool)
	const struct CMUnitTest tests[] = {
		POOL_TEST(every_page_can_be_had_and_no_more),
		POOL_TEST(small_extents_are_small_and_apart),
		POOL_TEST(a_skipped_block_stays_whole),
		POOL_TEST(extents_never_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
