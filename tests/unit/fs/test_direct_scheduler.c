/* Whose direct reads run, and in what order. */
#include "unit.h"

#include "base/util.h"
#include "direct/scheduler.h"
#include "wrap.h"

enum {
	PER_PROGRAM = 2,
	PER_USER = 3,
};

static struct direct_scheduler scheduler;
static struct read_ticket tickets[USER_READS_MAX + 1];

/* The scheduler only queues work, so the test can see what would run without any thread. */
WRAP(void, workq_add, struct workq *queue, struct work *work)
{
}

static void submit(size_t index, uid_t uid, uint64_t program)
{
	assert_int_equal(scheduler_admit(&scheduler, uid, program, &tickets[index]), 0);
	scheduler_submit(&scheduler, &tickets[index]);
}

static void leave(size_t index)
{
	scheduler_leave(&scheduler, &tickets[index]);
	tickets[index].running = false;
}

/* @expected has a character for each ticket: 'R' if it is running, and otherwise '.'. */
static void assert_running(const char *expected)
{
	for (size_t i = 0; expected[i]; i++)
		assert_int_equal(tickets[i].running ? 'R' : '.', expected[i]);
}

static void programs_take_turns_and_users_do_not_wait_for_each_other(void **state)
{
	scheduler_init(&scheduler, NULL, PER_PROGRAM, PER_USER);
	for (size_t i = 0; i < 8; i++)
		submit(i, 1, i < 4 ? 10 : i < 7 ? 20 : 30);
	submit(8, 2, 10);
	assert_running("RR..R...R");
	leave(0);
	assert_running(".R..RR..R");
	leave(1);
	assert_running("....RR.RR");
	leave(7);
	assert_running("..R.RR..R");
	leave(4);
	assert_running("..RR.R..R");
	leave(2);
	assert_running("...R.RR.R");
	leave(3);
	leave(5);
	leave(6);
	leave(8);
	scheduler_fini(&scheduler);
}

static void a_user_has_only_so_many_reads(void **state)
{
	struct read_ticket *extra = &tickets[USER_READS_MAX];

	scheduler_init(&scheduler, NULL, PER_PROGRAM, PER_USER);
	for (size_t i = 0; i < USER_READS_MAX; i++)
		assert_int_equal(scheduler_admit(&scheduler, 1, i, &tickets[i]), 0);
	assert_int_equal(scheduler_admit(&scheduler, 1, 0, extra), -EAGAIN);
	assert_int_equal(scheduler_admit(&scheduler, 2, 0, extra), 0);
	for (size_t i = 0; i < ARRAY_SIZE(tickets); i++)
		leave(i);
	scheduler_fini(&scheduler);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(programs_take_turns_and_users_do_not_wait_for_each_other),
		cmocka_unit_test(a_user_has_only_so_many_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
