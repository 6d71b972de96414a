#include <errno.h>

#include "base/clock.h"
#include "rdma/keeper.h"
#include "unit.h"

#define HOUR (3600 * SEC)

static struct keeper keeper;
static unsigned destroyed;

static void count_destroyed(struct kept *entry)
{
	destroyed++;
}

static int set_up(void **state)
{
	static const struct keeper_policy policy = { sizeof(struct kept), 2, HOUR,
						     count_destroyed };

	destroyed = 0;
	keeper_init(&keeper, &policy);
	return 0;
}

static int tear_down(void **state)
{
	keeper_fini(&keeper);
	return 0;
}

static struct kept *get(char key)
{
	struct kept *entry = NULL;

	assert_int_equal(keeper_get(&keeper, &key, 1, &entry), 0);
	return entry;
}

static void room_is_made_only_from_idle_entries_oldest_first(void **state)
{
	struct kept *a = get('a'), *b = get('b'), *c;

	assert_int_equal(keeper_get(&keeper, "c", 1, &c), -EBUSY);
	keeper_put(b);
	keeper_put(a);
	keeper_put(get('c'));
	assert_int_equal(destroyed, 1);
	assert_ptr_equal(get('a'), a);
	assert_int_equal(destroyed, 1);
	keeper_put(a);
}

static void a_sweep_takes_only_what_has_been_idle_for_long(void **state)
{
	struct kept *busy = get('a');

	keeper_put(get('b'));
	assert_true(keeper_sweep(&keeper, clock_now()));
	assert_int_equal(destroyed, 0);
	assert_true(keeper_sweep(&keeper, clock_now() + HOUR));
	assert_int_equal(destroyed, 1);
	keeper_put(busy);
	assert_false(keeper_sweep(&keeper, clock_now() + HOUR));
	assert_int_equal(destroyed, 2);
}

static void a_forgotten_entry_is_replaced_at_once_and_goes_with_its_last_user(void **state)
{
	struct kept *first = get('a'), *second = get('a'), *fresh;

	keeper_forget(first);
	keeper_forget(second);
	fresh = get('a');
	assert_ptr_not_equal(fresh, first);
	keeper_put(first);
	assert_int_equal(destroyed, 0);
	keeper_put(second);
	assert_int_equal(destroyed, 1);
	keeper_put(fresh);
}

#define KEEPER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		KEEPER_TEST(room_is_made_only_from_idle_entries_oldest_first),
		KEEPER_TEST(a_sweep_takes_only_what_has_been_idle_for_long),
		KEEPER_TEST(a_forgotten_entry_is_replaced_at_once_and_goes_with_its_last_user),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
