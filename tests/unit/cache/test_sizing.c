/* Tests of how many threads the cache has, and how many parts it uploads at once. */
#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "sizing.h"
#include "upload/part_window.h"

#define PART (8 * MIB)

static void threads_and_parts_follow_the_host(void **state)
{
	static const struct {
		uint64_t cores, mem, part_size, readers, writers, parts;
	} rows[] = {
		{ 1, 32 * MIB, PART, 16, 4, 64 },	{ 2, TIB, PART, 16, 4, 64 },
		{ 12, GIB, PART, 16, 4, 96 },		{ 192, 64 * MIB, PART, 192, 48, 64 },
		{ 192, GIB, PART, 192, 48, 128 },	{ 192, 64 * GIB, GIB, 192, 48, 64 },
		{ 192, 64 * TIB, PART, 192, 48, 1536 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct cache_sizing sizing =
			cache_sizing_for(rows[i].cores, rows[i].mem, rows[i].part_size);

		assert_int_equal(sizing.disk_readers, rows[i].readers);
		assert_int_equal(sizing.disk_writers, rows[i].writers);
		assert_int_equal(sizing.parts_in_flight, rows[i].parts);
		assert_true(sizing.uploaders > sizing.parts_in_flight);
	}
}

/* A store that takes @connection bytes a second on each connection, and @link on all together. */
struct model_store {
	uint64_t connection, link;
};

/* Upload @count parts with the window always full. Return: its width at the end. */
static unsigned upload(struct part_window *window, struct model_store store, uint64_t part_size,
		       uint64_t memory, unsigned count)
{
	while (count--) {
		unsigned width = part_window_width(window);
		int64_t took = part_size * SEC / MIN(store.connection, store.link / width);

		part_window_update(window, part_size, took, width, memory);
	}
	return part_window_width(window);
}

static void the_window_follows_the_rate(void **state)
{
	static const struct {
		struct model_store store;
		uint64_t memory;
		unsigned least, most;
	} rows[] = {
		{ { 80 * MIB, 10 * GIB }, 16 * GIB, 128, 384 }, /* 128 parts fill this link */
		{ { 80 * MIB, 10 * GIB }, 256 * MIB, 32, 32 },
		{ { 80 * MIB, 10 * GIB }, 16 * MIB, 16, 16 },
		{ { GIB, GIB }, 16 * GIB, 16, 48 },
		{ { MIB, MIB }, 16 * GIB, 16, 16 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct part_window window = { 0 };
		unsigned width = upload(&window, rows[i].store, PART, rows[i].memory, 1000);

		assert_in_range(width, rows[i].least, rows[i].most);
	}
}

static void the_window_narrows_for_a_slower_store_and_for_larger_parts(void **state)
{
	const struct model_store fast = { 200 * MIB, 100 * GIB }, slow = { 200 * MIB, 100 * MIB };
	struct part_window window = { 0 };

	assert_int_equal(upload(&window, fast, PART, GIB, 200), 128);
	assert_int_equal(upload(&window, slow, PART, GIB, 200), PART_WINDOW_MIN);
	assert_int_equal(upload(&window, fast, PART, GIB, 200), 128);
	assert_int_equal(upload(&window, fast, 4 * PART, GIB, 200), 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_and_parts_follow_the_host),
		cmocka_unit_test(the_window_follows_the_rate),
		cmocka_unit_test(the_window_narrows_for_a_slower_store_and_for_larger_parts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
