/* The watches and tables behind "s3rdmafs top", on a fake clock. */
#include "unit.h"

#include <stdio.h>

#include "activity/top.h"
#include "wrap.h"

static struct top *top;
static int64_t now;

WRAP(int64_t, clock_now, void)
{
	return now;
}

static int create(void **state)
{
	now = SEC;
	top = top_create();
	return !top;
}

static int destroy(void **state)
{
	top_destroy(top);
	return 0;
}

static int take(uid_t viewer, uint64_t id, struct top_sample *out)
{
	return top_take_sample(top, viewer, !viewer, &(struct top_args){ id, SEC, TOP_WAITED },
			       out);
}

static int start(uid_t viewer, uint64_t id)
{
	struct top_sample sample;
	int ret = take(viewer, id, &sample);

	assert_true(ret || (sample.began == sample.ended && !sample.paths.rows));
	return ret;
}

static void record(uid_t uid, pid_t pid, const char *path, int64_t took)
{
	const struct call_origin origin = { uid, pid, now, (char *)path, { pid } };

	now += took;
	top_record(top, &origin, now, (struct top_usage){ .of[TOP_CALLS] = 1 });
}

static void the_busiest_are_found_among_any_number(void **state)
{
	const unsigned count = 20 * TOP_TABLE_ROWS;
	struct top_sample sample;

	assert_int_equal(start(0, 1), 0);
	for (unsigned i = 0; i < count; i++) {
		char path[32];

		snprintf(path, sizeof(path), "%u/file", i);
		record(0, (pid_t)i + 2, path, 10 * USEC);
		if (i >= count / 2 && i % 64 == 0)
			record(0, 1, "late/hot", 10 * USEC);
	}
	assert_int_equal(take(0, 1, &sample), 0);
	assert_int_equal(sample.total.of[TOP_CALLS], count + count / 128);
	assert_true(HASH_COUNT(sample.paths.rows) <= TOP_TABLE_ROWS);
	top_table_keep(&sample.paths, 1);
	top_table_keep(&sample.directories, 1);
	top_table_keep(&sample.processes, 1);
	assert_string_equal(sample.paths.rows->key, "late/hot");
	assert_string_equal(sample.directories.rows->key, "late");
	assert_int_equal(sample.processes.rows->process.pid, 1);
	assert_int_equal(sample.paths.rows->usage.of[TOP_CALLS], count / 128);
	top_sample_free(&sample);
}

static void a_long_call_is_shared_among_its_samples(void **state)
{
	const struct call_origin origin = { .arrived = now, .path = (char *)"file" };
	struct top_sample sample;

	now += 5 * SEC;
	assert_int_equal(start(0, 1), 0);
	now += SEC;
	assert_int_equal(take(0, 1, &sample), 0);
	top_sample_add_pending(&sample, &origin);
	assert_int_equal(sample.total.of[TOP_WAITED], SEC / USEC);
	top_sample_free(&sample);
	now += MSEC;
	top_record(top, &origin, now, (struct top_usage){ 0 });
	assert_int_equal(take(0, 1, &sample), 0);
	assert_int_equal(sample.total.of[TOP_WAITED], MSEC / USEC);
	top_sample_free(&sample);
}

static void a_watch_belongs_to_its_user(void **state)
{
	struct top_sample sample;

	assert_int_equal(start(0, 1), 0);
	record(0, 1, "secret", MSEC);
	assert_int_equal(start(7, 1), 0);
	record(0, 1, "secret", MSEC);
	record(7, 2, "own", MSEC);
	assert_int_equal(take(7, 1, &sample), 0);
	assert_int_equal(sample.total.of[TOP_CALLS], 1);
	assert_string_equal(sample.paths.rows->key, "own");
	top_sample_free(&sample);
}

static void watches_are_limited_and_expire(void **state)
{
	assert_false(top_is_watched(top));
	for (unsigned i = 0; i < 9; i++)
		assert_int_equal(start(1, i), i < 8 ? 0 : -EUSERS);
	for (uid_t user = 2; user < 11; user++)
		assert_int_equal(start(user, 0), user < 10 ? 0 : -EUSERS);
	assert_int_equal(start(0, 0), 0);
	record(1, 1, "file", 2 * SEC);
	assert_true(top_is_watched(top));
	record(1, 1, "file", 60 * SEC);
	assert_false(top_is_watched(top));
}

static void bad_arguments_start_no_watch(void **state)
{
	const struct top_args bad[] = { { 1, SEC, TOP_MEASURES }, { 1, UINT64_MAX, TOP_CALLS } };
	struct top_sample sample;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(top_take_sample(top, 0, true, &bad[i], &sample), -EINVAL);
	assert_false(top_is_watched(top));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_busiest_are_found_among_any_number),
		TEST(a_long_call_is_shared_among_its_samples),
		TEST(a_watch_belongs_to_its_user),
		TEST(watches_are_limited_and_expire),
		TEST(bad_arguments_start_no_watch),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
