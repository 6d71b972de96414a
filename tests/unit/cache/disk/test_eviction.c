/* The eviction policy, judged by its hit rate. The policy is random, so the bounds are generous. */
#include "disk_fixture.h"

#define CAPACITY 100 /* objects, roughly */
#define OBJECT_SIZE (60 * KIB)

/* Read an object as a mount would. Return: whether it was a hit. */
static bool fetch(unsigned number)
{
	if (fixture_get(fixture.disk, number, OBJECT_SIZE))
		return true;
	assert_int_equal(fixture_put(fixture.disk, number, OBJECT_SIZE), 0);
	return false;
}

static unsigned pass(unsigned first, unsigned count)
{
	unsigned hits = 0;

	for (unsigned i = first; i < first + count; i++)
		hits += fetch(i);
	return hits;
}

static void open_cache(void)
{
	fixture_mount_tmpfs(16 * MIB); /* only for speed */
	fixture_open(CAPACITY * (OBJECT_SIZE + 4 * KIB) + 64 * KIB);
}

static void a_scan_spares_what_is_read_often(void **state)
{
	open_cache();
	for (unsigned i = 0; i < 3; i++)
		pass(0, 40);
	assert_int_equal(pass(1000, 5 * CAPACITY), 0);
	assert_in_range(pass(0, 40), 36, 40);
}

static void a_loop_that_does_not_fit_hits_on_every_pass(void **state)
{
	open_cache();
	pass(0, 125);
	for (unsigned i = 0; i < 5; i++)
		assert_in_range(pass(0, 125), 35, CAPACITY);
}

static void a_shuffled_loop_hits_on_every_pass(void **state)
{
	unsigned order[125], hits;
	uint64_t seed = 1;

	open_cache();
	pass(0, 125);
	for (unsigned epoch = 0; epoch < 5; epoch++) {
		for (unsigned i = 0; i < 125; i++) {
			unsigned other = pick(&seed, i + 1);

			order[i] = other < i ? order[other] : i;
			order[other] = i;
		}
		hits = 0;
		for (unsigned i = 0; i < 125; i++)
			hits += fetch(order[i]);
		assert_in_range(hits, 35, CAPACITY);
	}
}

static void blocks_that_were_popular_age_out(void **state)
{
	unsigned passes = 0;

	open_cache();
	for (unsigned i = 0; i < 4; i++)
		pass(0, 90);
	while (pass(1000, 70) < 63)
		assert_in_range(++passes, 1, 7);
}

static void what_was_just_fetched_is_there(void **state)
{
	open_cache();
	pass(1000, 2 * CAPACITY);
	pass(0, 25);
	assert_in_range(pass(0, 25), 20, 25);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_scan_spares_what_is_read_often),
		fixture_test(a_loop_that_does_not_fit_hits_on_every_pass),
		fixture_test(a_shuffled_loop_hits_on_every_pass),
		fixture_test(blocks_that_were_popular_age_out),
		fixture_test(what_was_just_fetched_is_there),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
