/* Fences, tested with a fake fabric that counts its registrations and can be made to fail them. */
#include "unit.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "extent.h"

#define BLOCK (2 * MIB)
#define BLOCKS 2

static struct fabric fabric;
static atomic_uint blocks_out, blocks_max, rekeys;
static atomic_bool rekey_fails;
static struct event freed;
static struct pool *pool;

static int alloc_block(struct fabric *self, size_t len, struct fabric_block **out, struct err *err)
{
	if (blocks_out == blocks_max)
		return err_nomem(err);
	assert_int_equal(fabric_http()->ops->alloc_block(self, len, out, err), 0);
	blocks_out++;
	return 0;
}

static void free_block(struct fabric_block *block)
{
	fabric_http()->ops->free_block(block);
	blocks_out--;
}

static int rekey(struct fabric_block *block, struct err *err)
{
	rekeys++;
	return rekey_fails ? err_nomem(err) : 0;
}

static const struct fabric_ops replacing = { .name = "fake",
					     .alloc_block = alloc_block,
					     .free_block = free_block };
static const struct fabric_ops rekeying = {
	.name = "fake", .alloc_block = alloc_block, .free_block = free_block, .rekey = rekey
};

static int create(const struct fabric_ops *ops, unsigned most_blocks)
{
	struct err err;

	fabric.ops = ops;
	blocks_max = most_blocks;
	rekeys = 0;
	rekey_fails = false;
	return pool_create(&fabric, BLOCKS * BLOCK, BLOCK, &freed, &pool, &err);
}

static struct pool_usage usage(void)
{
	struct pool_usage now;

	pool_usage(pool, &now);
	return now;
}

/*
 * Check that all the pool's memory is registered and can be allocated again, and destroy the pool.
 */
static void expect_whole_and_destroy(void)
{
	struct buf *blocks[BLOCKS];

	wait_until(!usage().quarantined && !usage().used && usage().registered == BLOCKS * BLOCK);
	for (size_t i = 0; i < BLOCKS; i++)
		assert_non_null(blocks[i] = try_extent(pool, BLOCK, 0));
	for (size_t i = 0; i < BLOCKS; i++)
		buf_put(blocks[i]);
	pool_destroy(pool);
	assert_int_equal(blocks_out, 0);
}

static struct buf *take_filled(size_t len, char byte)
{
	struct buf *buf = try_extent(pool, len, 0);

	if (buf) {
		memset(buf_pin(buf)->data, byte, len);
		buf_unpin(buf);
	}
	return buf;
}

static bool holds(struct buf *buf, char byte)
{
	const char *data = buf_pin(buf)->data;
	bool same = *data == byte && memcmp(data, data + 1, buf->len - 1) == 0;

	buf_unpin(buf);
	return same;
}

/* End a transfer as if it had timed out. Return: the address that it might still write to. */
static char *expose(struct buf *buf)
{
	struct fabric_window window = buf_lend(buf, buf->len);

	buf_return(buf, &window, true);
	return window.addr;
}

static bool can_use_rdma(struct buf *buf)
{
	struct fabric_window window = buf_lend(buf, buf->len);
	bool by_token = window.block && window.block->fabric == &fabric;

	buf_return(buf, &window, false);
	return by_token;
}

static void a_new_key_waits_for_other_transfers(void **state)
{
	struct buf *exposed, *neighbour, *other;
	struct fabric_window loan;

	assert_int_equal(create(&rekeying, BLOCKS), 0);
	exposed = take_filled(MIB, 1);
	neighbour = take_filled(MIB, 2);
	other = take_filled(BLOCK, 3);
	loan = buf_lend(neighbour, MIB);
	expose(exposed);
	buf_put(exposed);
	assert_null(try_extent(pool, MIB, 0));
	assert_false(can_use_rdma(neighbour));
	assert_true(can_use_rdma(other));
	assert_int_equal(usage().quarantined, MIB);
	assert_int_equal(rekeys, 0);

	buf_return(neighbour, &loan, false);
	wait_until(usage().fences == 1);
	assert_int_equal(rekeys, 1);
	assert_ptr_equal(neighbour->data, loan.addr);
	assert_true(holds(neighbour, 2) && can_use_rdma(neighbour));
	buf_put(neighbour);
	buf_put(other);
	expect_whole_and_destroy();
}

static void a_replaced_block_keeps_its_pages(void **state)
{
	struct buf *exposed, *pinned, *idle, *successor;
	char *late, *place;

	assert_int_equal(create(&replacing, BLOCKS + 1), 0);
	exposed = take_filled(512 * KIB, 1);
	pinned = buf_pin(take_filled(512 * KIB, 2));
	idle = take_filled(512 * KIB, 3);
	place = pinned->data;
	late = expose(exposed);
	buf_put(exposed);

	wait_until(can_use_rdma(idle) && !usage().quarantined);
	successor = take_filled(512 * KIB, 4);
	memset(late, 9, 512 * KIB);
	assert_int_equal(blocks_out, BLOCKS + 1);
	assert_ptr_equal(pinned->data, place);
	buf_unpin(pinned);

	wait_until(usage().fences == 1);
	assert_int_equal(blocks_out, BLOCKS);
	assert_true(holds(pinned, 2) && holds(idle, 3) && holds(successor, 4));
	buf_put(pinned);
	buf_put(idle);
	buf_put(successor);
	expect_whole_and_destroy();
}

static void a_block_returns_to_a_fabric_that_has_no_spare(void **state)
{
	const struct fabric_ops *kinds[] = { &replacing, &rekeying };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct buf *buf;

		assert_int_equal(create(kinds[i], BLOCKS), 0);
		rekey_fails = true;
		buf = take_filled(MIB, 1);
		expose(buf);
		wait_until(usage().fences == 1 && can_use_rdma(buf));
		assert_true(holds(buf, 1));
		buf_put(buf);
		expect_whole_and_destroy();
	}
}

static void what_cannot_be_registered_goes_by_http(void **state)
{
	struct buf *first, *second;

	assert_int_equal(create(&rekeying, 0), -ENOMEM);
	assert_int_equal(create(&rekeying, 1), 0);
	assert_int_equal(usage().registered, BLOCK);
	first = take_filled(BLOCK, 1);
	second = take_filled(BLOCK, 2);
	assert_true(can_use_rdma(first) && !can_use_rdma(second));
	buf_put(first);
	buf_put(second);
	pool_destroy(pool);
}

/* Allocate, expose and free extents at random. Return: NULL, unless an extent lost its contents. */
static void *churn(void *arg)
{
	uint64_t seed = (uintptr_t)arg;
	struct buf *held[8] = { NULL };
	char bytes[ARRAY_SIZE(held)];
	bool intact = true;

	for (int step = 0; step < 4000; step++) {
		size_t slot = pick(&seed, ARRAY_SIZE(held));

		if (held[slot]) {
			intact &= holds(held[slot], bytes[slot]);
			if (pick(&seed, 4) == 0)
				expose(held[slot]);
			buf_put(held[slot]);
		}
		bytes[slot] = pick(&seed, 256);
		held[slot] = take_filled(POOL_UNIT << pick(&seed, 6), bytes[slot]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		buf_put(held[i]);
	return intact ? NULL : arg;
}

static void thousands_of_failed_transfers_lose_no_memory_or_data(void **state)
{
	const struct fabric_ops *kinds[] = { &replacing, &rekeying };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		pthread_t threads[4];
		void *corrupted;

		assert_int_equal(create(kinds[i], BLOCKS + 1), 0);
		for (uintptr_t t = 0; t < ARRAY_SIZE(threads); t++)
			assert_int_equal(thread_start(&threads[t], "churn", churn, (void *)(t + 1)),
					 0);
		for (size_t t = 0; t < ARRAY_SIZE(threads); t++) {
			pthread_join(threads[t], &corrupted);
			assert_null(corrupted);
		}
		wait_until(usage().fences);
		expect_whole_and_destroy();
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_new_key_waits_for_other_transfers),
		cmocka_unit_test(a_replaced_block_keeps_its_pages),
		cmocka_unit_test(a_block_returns_to_a_fabric_that_has_no_spare),
		cmocka_unit_test(what_cannot_be_registered_goes_by_http),
		cmocka_unit_test(thousands_of_failed_transfers_lose_no_memory_or_data),
	};

	log_init("test", LOG_LEVEL_ERROR);
	event_init(&freed);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
