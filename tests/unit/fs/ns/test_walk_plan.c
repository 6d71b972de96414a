#include "fake_listing.h"
#include "ns/prefetch/walk_plan.h"

static struct dir_listing top, child, grandchild;

#define WALK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, free_listings)

static int set_up(void **state)
{
	top = child = grandchild = (struct dir_listing){ 0 };
	return set_up_listings(state);
}

/* After @pause, read the directory that is @depth levels below the top. */
static struct walk_plan read_at_depth(unsigned depth, int64_t pause)
{
	struct dir_listing *const chain[] = { &top, &child, &grandchild };
	struct walk_path path = { .count = depth + 1 };
	LOCK_GUARD(&listings.lock);

	for (unsigned level = 0; level <= depth; level++)
		path.levels[level].listing = chain[depth - level];
	now += pause;
	return walk_plan_step_locked(&path, SEC, now);
}

static void a_directory_alone_is_no_walk(void **state)
{
	assert_int_equal(read_at_depth(1, MSEC).window, 0);
	assert_int_equal(read_at_depth(1, MSEC).window, 0);
	assert_int_equal(read_at_depth(0, MSEC).window, 0);
}

static void a_walk_stays_below_where_it_began(void **state)
{
	read_at_depth(0, 0);
	assert_int_equal(read_at_depth(1, 5 * SEC).window, 0);
	assert_int_equal(read_at_depth(2, MSEC).top, 1);
	/* The next sibling shows that the top is being walked after all. */
	assert_int_equal(read_at_depth(1, MSEC).window, WALK_WINDOW_MAX);
	assert_int_equal(read_at_depth(2, MSEC).top, 2);
}

static void a_slow_walk_lists_only_what_it_will_reach_in_time(void **state)
{
	read_at_depth(0, 0);
	assert_int_equal(read_at_depth(1, 100 * MSEC).window, 5);
	for (int step = 0; step < 30; step++)
		read_at_depth(1, 800 * MSEC);
	assert_int_equal(read_at_depth(1, 800 * MSEC).window, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WALK_TEST(a_directory_alone_is_no_walk),
		WALK_TEST(a_walk_stays_below_where_it_began),
		WALK_TEST(a_slow_walk_lists_only_what_it_will_reach_in_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
