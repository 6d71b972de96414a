#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "rdma/common/conn_cache.h"
#include "unit.h"

#define HOUR (3600 * SEC)

static struct keeper keeper;
static unsigned halted, destroyed;
static int bell;

static void count_halted(struct kept *entry)
{
	halted++;
}

static void count_destroyed(struct kept *entry)
{
	destroyed++;
}

static int set_up(void **state)
{
	static const struct keeper_policy policy = { sizeof(struct kept), 2, HOUR, count_halted,
						     count_destroyed };

	halted = destroyed = 0;
	bell = eventfd(0, EFD_NONBLOCK);
	keeper_init(&keeper, &policy, bell);
	return 0;
}

static int tear_down(void **state)
{
	keeper_fini(&keeper);
	close(bell);
	return halted != destroyed;
}

static bool rang(void)
{
	eventfd_t rings;

	return eventfd_read(bell, &rings) == 0;
}

static int64_t sweep(void)
{
	return keeper_sweep(&keeper, clock_now());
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
	assert_int_equal(destroyed, 0);
	sweep();
	assert_int_equal(destroyed, 1);
	assert_ptr_equal(get('a'), a);
	keeper_put(a);
}

static void a_sweep_takes_only_what_has_been_idle_for_long(void **state)
{
	struct kept *busy = get('a');
	int64_t next;

	keeper_put(get('b'));
	next = sweep();
	assert_int_equal(keeper_sweep(&keeper, next - 1), next);
	assert_int_equal(destroyed, 0);
	assert_int_equal(keeper_sweep(&keeper, next), FOREVER);
	assert_int_equal(destroyed, 1);
	keeper_put(busy);
}

static void steady_use_rings_once(void **state)
{
	keeper_put(get('a'));
	assert_true(rang());
	sweep();
	keeper_put(get('a'));
	keeper_put(get('b'));
	assert_false(rang());
}

static void a_retired_entry_is_replaced_at_once_halted_once_and_outlasts_its_users(void **state)
{
	struct kept *first = get('a'), *second = get('a'), *fresh;

	keeper_retire(first);
	keeper_retire(second);
	fresh = get('a');
	assert_ptr_not_equal(fresh, first);
	assert_ptr_equal(keeper_newest(&keeper)->older, first);
	assert_true(rang());
	assert_int_equal(halted, 0);
	sweep();
	assert_int_equal(halted, 1);
	keeper_retire(first);
	keeper_put(first);
	sweep();
	keeper_put(second);
	assert_true(rang());
	assert_int_equal(destroyed, 0);
	sweep();
	assert_int_equal(halted, 1);
	assert_int_equal(destroyed, 1);
	keeper_put(fresh);
}

static void entries_that_wait_for_a_sweep_are_bounded(void **state)
{
	struct kept *entry;

	for (int i = 0; i < 4; i++) {
		entry = get('a');
		keeper_retire(entry);
		keeper_put(entry);
	}
	assert_int_equal(keeper_get(&keeper, "a", 1, &entry), -EBUSY);
	sweep();
	keeper_put(get('a'));
}

static void an_entry_can_put_off_its_end(void **state)
{
	static atomic_bool not_yet[] = { true, true };

	for (size_t i = 0; i < ARRAY_SIZE(not_yet); i++) {
		struct kept *entry = get('a');

		entry->not_yet = &not_yet[i];
		keeper_retire(entry);
		keeper_put(entry);
	}
	assert_int_equal(sweep(), FOREVER);
	assert_int_equal(halted, 2);
	assert_int_equal(destroyed, 0);
	not_yet[0] = false;
	sweep();
	assert_int_equal(destroyed, 1); /* and the other with the keeper */
}

#define KEEPER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		KEEPER_TEST(room_is_made_only_from_idle_entries_oldest_first),
		KEEPER_TEST(a_sweep_takes_only_what_has_been_idle_for_long),
		KEEPER_TEST(steady_use_rings_once),
		KEEPER_TEST(a_retired_entry_is_replaced_at_once_halted_once_and_outlasts_its_users),
		KEEPER_TEST(an_entry_can_put_off_its_end),
		KEEPER_TEST(entries_that_wait_for_a_sweep_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
