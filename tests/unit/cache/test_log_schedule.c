/* When the timer commits a log, by a fake clock. */
#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "file/log_schedule.h"

#define INTERVAL (5 * SEC)
#define START (100 * SEC)
#define TICK (100 * MSEC)

/* Write @rate bytes a second for @span. Return: the total size of the versions that are stored. */
static uint64_t stored_by_writing(uint64_t size, uint64_t rate, int64_t span)
{
	struct log_schedule schedule = { 0 };
	uint64_t total = 0;

	for (int64_t now = START; now < START + span; now += TICK) {
		size += rate * TICK / SEC;
		log_schedule_write(&schedule, INTERVAL, now, rate * TICK / SEC);
		if (log_schedule_next(&schedule) > now)
			continue;
		log_schedule_clear(&schedule);
		log_schedule_stored(&schedule, INTERVAL, now, size);
		total += size;
	}
	return total;
}

static void a_write_is_committed_after_one_interval(void **state)
{
	struct log_schedule schedule = { 0 };

	assert_int_equal(log_schedule_next(&schedule), 0);
	log_schedule_write(&schedule, INTERVAL, START, 10);
	log_schedule_write(&schedule, INTERVAL, START + SEC, 10);
	assert_int_equal(log_schedule_next(&schedule), START + INTERVAL);
	log_schedule_clear(&schedule);
	log_schedule_stored(&schedule, INTERVAL, START + INTERVAL, 10 * MIB);
	assert_int_equal(log_schedule_next(&schedule), 0);
	log_schedule_write(&schedule, INTERVAL, START + INTERVAL, 10);
	assert_int_equal(log_schedule_next(&schedule), START + 11 * INTERVAL);
}

static void versions_take_a_mib_for_each_interval(void **state)
{
	int64_t day = 86400 * SEC;

	for (uint64_t size = 0; size <= GIB; size = 16 * size ?: 4 * KIB) {
		uint64_t total = stored_by_writing(size, 100, day), last = size + 100 * day / SEC;

		assert_in_range(total, size + 1, day / INTERVAL * MIB + last);
	}
}

static void a_fast_stream_is_committed_only_once_it_is_quiet(void **state)
{
	struct log_schedule schedule = { 0 };

	assert_int_equal(stored_by_writing(0, 2 * MIB, 3600 * SEC), 0);
	assert_int_not_equal(stored_by_writing(0, MIB / 2, 2 * INTERVAL), 0);
	log_schedule_write(&schedule, INTERVAL, START, GIB);
	log_schedule_write(&schedule, INTERVAL, START + SEC, GIB);
	assert_int_equal(log_schedule_next(&schedule), START + SEC + INTERVAL);
}

static void failures_are_retried_with_a_bounded_pause(void **state)
{
	struct log_schedule schedule = { 0 };

	for (int i = 0; i < 100; i++) {
		log_schedule_failed(&schedule, INTERVAL, START);
		assert_int_equal(log_schedule_next(&schedule), START + (INTERVAL << MIN(i, 2)));
	}
	log_schedule_stored(&schedule, 86400 * SEC, START, TIB);
	assert_int_equal(log_schedule_next(&schedule), FOREVER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_write_is_committed_after_one_interval),
		cmocka_unit_test(versions_take_a_mib_for_each_interval),
		cmocka_unit_test(a_fast_stream_is_committed_only_once_it_is_quiet),
		cmocka_unit_test(failures_are_retried_with_a_bounded_pause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
