/* Tests of the gateway's connection cache: eviction, idle times, and the order of tear-down. */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "rdma/common/conn_cache.h"
#include "unit.h"

#define HOUR (3600 * SEC)

static struct conn_cache cache;
static unsigned halted, destroyed;
static int wake_fd;

static void count_halted(struct conn_cache_entry *entry)
{
	halted++;
}

static void count_destroyed(struct conn_cache_entry *entry)
{
	destroyed++;
}

static int set_up(void **state)
{
	static const struct conn_cache_policy policy = { sizeof(struct conn_cache_entry), 2, HOUR,
							 count_halted, count_destroyed };

	halted = destroyed = 0;
	wake_fd = eventfd(0, EFD_NONBLOCK);
	conn_cache_init(&cache, &policy, wake_fd);
	return 0;
}

static int tear_down(void **state)
{
	conn_cache_fini(&cache);
	close(wake_fd);
	return halted != destroyed;
}

static bool was_woken(void)
{
	eventfd_t count;

	return eventfd_read(wake_fd, &count) == 0;
}

static int64_t sweep(void)
{
	return conn_cache_sweep(&cache, clock_now());
}

static struct conn_cache_entry *get(char key)
{
	struct conn_cache_entry *entry = NULL;

	assert_int_equal(conn_cache_get(&cache, &key, 1, &entry), 0);
	return entry;
}

static void a_full_cache_evicts_only_idle_entries_oldest_first(void **state)
{
	struct conn_cache_entry *a = get('a'), *b = get('b'), *c;

	assert_int_equal(conn_cache_get(&cache, "c", 1, &c), -EBUSY);
	conn_cache_put(b);
	conn_cache_put(a);
	conn_cache_put(get('c'));
	assert_int_equal(destroyed, 0);
	sweep();
	assert_int_equal(destroyed, 1);
	assert_ptr_equal(get('a'), a);
	conn_cache_put(a);
}

static void a_sweep_evicts_only_entries_past_their_idle_time(void **state)
{
	struct conn_cache_entry *busy = get('a');
	int64_t next;

	conn_cache_put(get('b'));
	next = sweep();
	assert_int_equal(conn_cache_sweep(&cache, next - 1), next);
	assert_int_equal(destroyed, 0);
	assert_int_equal(conn_cache_sweep(&cache, next), FOREVER);
	assert_int_equal(destroyed, 1);
	conn_cache_put(busy);
}

static void steady_use_wakes_the_event_thread_once(void **state)
{
	conn_cache_put(get('a'));
	assert_true(was_woken());
	sweep();
	conn_cache_put(get('a'));
	conn_cache_put(get('b'));
	assert_false(was_woken());
}

static void an_evicted_entry_is_replaced_halted_once_and_outlives_its_users(void **state)
{
	struct conn_cache_entry *first = get('a'), *second = get('a'), *fresh;

	conn_cache_evict(first);
	conn_cache_evict(second);
	fresh = get('a');
	assert_ptr_not_equal(fresh, first);
	assert_ptr_equal(conn_cache_newest(&cache)->older, first);
	assert_true(was_woken());
	assert_int_equal(halted, 0);
	sweep();
	assert_int_equal(halted, 1);
	conn_cache_evict(first);
	conn_cache_put(first);
	sweep();
	conn_cache_put(second);
	assert_true(was_woken());
	assert_int_equal(destroyed, 0);
	sweep();
	assert_int_equal(halted, 1);
	assert_int_equal(destroyed, 1);
	conn_cache_put(fresh);
}

static void entries_that_wait_for_a_sweep_are_bounded(void **state)
{
	struct conn_cache_entry *entry;

	for (int i = 0; i < 4; i++) {
		entry = get('a');
		conn_cache_evict(entry);
		conn_cache_put(entry);
	}
	assert_int_equal(conn_cache_get(&cache, "a", 1, &entry), -EBUSY);
	sweep();
	conn_cache_put(get('a'));
}

static void an_entry_can_defer_its_destruction(void **state)
{
	static atomic_bool defer_destroy[] = { true, true };

	for (size_t i = 0; i < ARRAY_SIZE(defer_destroy); i++) {
		struct conn_cache_entry *entry = get('a');

		entry->defer_destroy = &defer_destroy[i];
		conn_cache_evict(entry);
		conn_cache_put(entry);
	}
	assert_int_equal(sweep(), FOREVER);
	assert_int_equal(halted, 2);
	assert_int_equal(destroyed, 0);
	defer_destroy[0] = false;
	sweep();
	assert_int_equal(destroyed, 1); /* conn_cache_fini() destroys the other */
}

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CACHE_TEST(a_full_cache_evicts_only_idle_entries_oldest_first),
		CACHE_TEST(a_sweep_evicts_only_entries_past_their_idle_time),
		CACHE_TEST(steady_use_wakes_the_event_thread_once),
		CACHE_TEST(an_evicted_entry_is_replaced_halted_once_and_outlives_its_users),
		CACHE_TEST(an_entry_can_defer_its_destruction),
		CACHE_TEST(entries_that_wait_for_a_sweep_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
