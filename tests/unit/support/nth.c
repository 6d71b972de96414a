/* Running a scenario once for each fault, and checking after each run that nothing has leaked. */
#include "nth.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "cache_state.h"
#include "disk/disk_private.h"

#define HANG_SECONDS 60
/* The cache's time-out. It is so long that a wait which only it would end shows as a hang. */
#define NEVER (3600 * SEC)

struct memstore bucket;
struct cache *cache;

static const char *const fault_names[NTH_FAULTS] = {
	[NTH_ALLOCATION] = "allocation",
	[NTH_LOST_REQUEST] = "request",
	[NTH_LOST_REPLY] = "reply",
	[NTH_REPEATED_REQUEST] = "repeat",
	[NTH_REPEATED_THEN_LOST] = "repeat-and-lose",
	[NTH_DISK_ERROR] = "disk-error",
	[NTH_DISK_FULL] = "disk-full",
};

static const struct nth_scenario *current;
/* The current run's fault, in the form that S3RDMAFS_TEST_NTH takes to repeat it; or empty. */
static char position[64];
static char scratch[PATH_MAX];
static unsigned total_runs;

static void say(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0)
		_exit(EXIT_FAILURE);
}

static void tell_position(void)
{
	if (!*position)
		return;
	say("in ");
	say(current->name);
	say(", with S3RDMAFS_TEST_NTH=");
	say(position);
	say("\n");
	say(nth_log);
}

static void give_up(int signal)
{
	say(signal == SIGALRM ? "a hang " : "\n");
	tell_position();
	_exit(EXIT_FAILURE);
}

void __asan_on_error(void);
__attribute__((visibility("default"))) void __asan_on_error(void)
{
	tell_position();
}

int nth_check_at(int result, const char *file, int line)
{
	bool fits = result == -EIO || (result == -ENOMEM && nth_injected_kind(NTH_ALLOCATION)) ||
		    (result == -ENOSPC &&
		     (nth_injected_kind(NTH_ALLOCATION) || nth_injected_kind(NTH_DISK_ERROR) ||
		      nth_injected_kind(NTH_DISK_FULL)));

	if (result && (!fits || !nth_injected() || nth_injected_kind(NTH_REPEATED_REQUEST))) {
		print_error("no fault explains \"%s\"\n", strerror(-result));
		_fail(file, line);
	}
	return result;
}

struct cache_config nth_cache_config(void)
{
	uint64_t part_size = current->part_size ?: NTH_PART;

	/*
	 * io_uring is off. It falls back to plain system calls, and those are the ones that can be
	 * failed.
	 */
	return (struct cache_config){
		.store = &bucket.store,
		.fabric = fabric_http(),
		.mem = current->mem ?: cache_min_mem(part_size),
		.part_size = part_size,
		.timeout = NEVER,
		.disk = { .dir = current->cache_dir ? scratch : NULL,
			  .size = GIB,
			  .origin = "origin",
			  .no_uring = true },
		.store_times = true,
	};
}

static unsigned count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	unsigned count = 0;

	while (dir && readdir(dir))
		count++;
	assert_true(dir && closedir(dir) == 0);
	return count;
}

static int remove_below(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return ftw->level ? remove(path) : 0;
}

static void empty_scratch(void)
{
	assert_int_equal(nftw(scratch, remove_below, 8, FTW_DEPTH | FTW_PHYS), 0);
}

glob_t nth_find_files(const char *pattern)
{
	char path[2 * PATH_MAX];
	glob_t found = { 0 };

	snprintf(path, sizeof(path), "%s/%s", scratch, pattern);
	glob(path, GLOB_BRACE, NULL, &found);
	return found;
}

static void check_nothing_leaked(void)
{
	struct cache_status status;

	wait_until(!cache->fetches && !cache->writebacks && !cache->aborts);
	cache_status(cache, &status);
	assert_int_equal(status.pool_used_bytes, 0);
	assert_int_equal(status.dirty_bytes, 0);
	assert_int_equal(cache->dirty_memory, 0);
	assert_int_equal(cache->dirty_ranges, 0);
	assert_int_equal(cache->sent_bytes_on_disk, 0);
	assert_int_equal(cache->disk_write_backlog, 0);
	assert_int_equal(active_readers_count(&cache->active_readers, clock_now()), 0);
	ASSUME_LOCKED(&cache->disk->accounting.lock);
	for (enum reservation_kind kind = 0; kind < RESERVATION_KINDS; kind++)
		assert_int_equal(cache->disk->accounting.reserved_here[kind], 0);
	assert_int_equal(memstore_open_uploads(&bucket), 0);
}

static void run_once(struct nth_plan plan)
{
	struct cache_config config = nth_cache_config();
	unsigned descriptors = count_descriptors();
	struct err err;

	nth_arm(plan);
	alarm(HANG_SECONDS);
	memstore_init(&bucket);
	bucket.part_min = config.part_size;
	bucket.store.copy_max = 2 * config.part_size;
	bucket.fault = nth_store_fault;
	bucket.serving = nth_exempt_thread;
	assert_int_equal(cache_create(&config, &cache, &err), 0);
	current->run(current);
	check_nothing_leaked();
	cache_destroy(cache);
	memstore_fini(&bucket);
	empty_scratch();
	assert_int_equal(count_descriptors(), descriptors);
	total_runs++;
}

/* Run the scenario for N = 1, 2, and so on. Return: how many calls it makes that can be failed. */
static unsigned sweep(struct nth_plan plan)
{
	const char *only = getenv("S3RDMAFS_TEST_NTH");

	for (plan.nth = 1;; plan.nth++) {
		snprintf(position, sizeof(position), "%s:%u%s", fault_names[plan.fault], plan.nth,
			 plan.onward ? "+" : "");
		if (only && strcmp(only, position) != 0) {
			if (plan.nth < strtoul(strchrnul(only, ':') + 1, NULL, 10))
				continue;
			return 0;
		}
		run_once(plan);
		if (!nth_was_reached())
			return plan.nth - 1;
	}
}

static void run_scenario(void **state)
{
	bool all = !getenv("S3RDMAFS_TEST_NTH");
	unsigned counts[NTH_FAULTS];

	current = *state;
	for (enum nth_fault fault = 0; fault < NTH_FAULTS; fault++) {
		counts[fault] = sweep((struct nth_plan){ .fault = fault });
		if ((counts[fault] > 1 || !all) && fault != NTH_REPEATED_REQUEST &&
		    fault != NTH_REPEATED_THEN_LOST)
			sweep((struct nth_plan){ .fault = fault, .onward = true });
	}
	*position = '\0';
	print_message("%u allocations, %u requests, %u disk writes\n", counts[NTH_ALLOCATION],
		      counts[NTH_LOST_REQUEST], counts[NTH_DISK_ERROR]);
}

int nth_main(int argc, char **argv, const struct nth_scenario *first, size_t count, size_t size)
{
	struct CMUnitTest *tests = calloc(count, sizeof(*tests));
	int failed;

	snprintf(scratch, sizeof(scratch), "%s/s3rdmafs-nth.XXXXXX",
		 getenv("TMPDIR") ?: "/var/tmp");
	if (!tests || !mkdtemp(scratch) || setenv("TMPDIR", scratch, 1))
		abort();
	for (size_t i = 0; i < count; i++) {
		struct nth_scenario *scenario = (void *)((char *)first + i * size);

		tests[i] =
			(struct CMUnitTest){ scenario->name, run_scenario, NULL, NULL, scenario };
	}
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	/*
	 * After a failed assertion the cache's threads are still running, so no other test can
	 * follow.
	 */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	signal(SIGABRT, give_up);
	signal(SIGALRM, give_up);
	failed = _cmocka_run_group_tests(argv[0], tests, count, NULL, NULL);
	alarm(0);
	print_message("%u runs\n", total_runs);
	free(tests);
	return failed || rmdir(scratch) || !total_runs;
}
