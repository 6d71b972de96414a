/* What a debug build allows under a no-sleep lock, and what makes it abort. */
#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/event.h"
#include "base/log.h"
#include "base/thread.h"

LOCK_CLASS(test_lock);
static struct test_lock lock;
static char output[16 * KIB];

/* Run @body in a child, whose standard error goes to @output. Return: its wait status. */
static int run_in_child(void (*body)(void))
{
	size_t len = 0;
	int ends[2], status;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	child = fork();
	assert_true(child >= 0);
	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		dup2(ends[1], STDERR_FILENO);
		nosleep_mutex_init(&lock.mutex);
		body();
		_exit(0);
	}
	close(ends[1]);
	for (ssize_t got; (got = read(ends[0], output + len, sizeof(output) - 1 - len)) > 0;)
		len += got;
	output[len] = '\0';
	close(ends[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void expect_abort(void (*body)(void), const char *what)
{
	int status = run_in_child(body);

	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	assert_contains(output, what);
	assert_contains(output, "under a no-sleep lock");
}

static void close_a_file(void)
{
	int fd = open("/dev/null", O_RDONLY);
	LOCK_GUARD(&lock);

	close(fd);
}

static void sleep_a_moment(void)
{
	LOCK(&lock);
	usleep(1);
	UNLOCK(&lock);
}

static void log_below_the_level(void)
{
	LOCK_GUARD(&lock);

	log_debug("unseen");
}

static void wait_for_an_event(void)
{
	struct event event;
	LOCK_GUARD(&lock);

	event_init(&event);
	event_wait(&event, 0, 0);
}

static void take_an_ordinary_mutex(void)
{
	static pthread_mutex_t ordinary = PTHREAD_MUTEX_INITIALIZER;
	LOCK_GUARD(&lock);

	pthread_mutex_lock(&ordinary);
}

static void each_way_to_sleep_aborts(void **state)
{
	expect_abort(close_a_file, "close()");
	expect_abort(sleep_a_moment, "usleep()");
	expect_abort(log_below_the_level, "logging");
	expect_abort(wait_for_an_event, "waiting on a condition");
	expect_abort(take_an_ordinary_mutex, "taking an ordinary mutex");
}

static void wait_and_defer_lines(void)
{
	static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
	DEFER_LOGS();
	LOCK_GUARD(&lock);

	log_warn("first");
	cond_wait_until(&cond, &lock.mutex, 0);
	log_info("second");
}

static void keep_the_rules(void)
{
	wait_and_defer_lines();
	usleep(1);
	log_info("third");
}

static void waiting_on_the_lock_and_deferred_lines_are_allowed(void **state)
{
	assert_int_equal(run_in_child(keep_the_rules), 0);
	assert_string_equal(output, "test: warning: first\ntest: second\ntest: third\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_way_to_sleep_aborts),
		cmocka_unit_test(waiting_on_the_lock_and_deferred_lines_are_allowed),
	};

	log_init("test", LOG_LEVEL_INFO);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
