/* The log on disk: its bound, the logs of several mounts, and damage. */
#include "journal_fixture.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

static glob_t find_segments(void)
{
	char pattern[sizeof(dir) + 32];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern), "%s/*/journal-1/*/*", dir);
	glob(pattern, 0, NULL, &found);
	return found;
}

static size_t count_segments(void)
{
	glob_t found = find_segments();
	size_t count = found.gl_pathc;

	globfree(&found);
	return count;
}

static void the_log_stays_within_its_bound_and_ends_empty(void **state)
{
	char *text = calloc(1, 100 * KIB), key[16];
	struct cache_status status;

	memset(text, 'x', 100 * KIB - 1);
	for (int i = 0; i < 200; i++) {
		snprintf(key, sizeof(key), "%d", i);
		commit(store,
		       (struct store_req){ .op = STORE_PUT,
					   .key = key,
					   .data = { NULL, text, 100 * KIB },
					   .size = 100 * KIB },
		       "large");
		cache_status(cache, &status);
		assert_in_range(status.disk.used, 0, 6 * MIB);
	}
	assert_int_equal(wait_for_all(), 0);
	assert_int_equal(mem.by_op[STORE_PUT], 200);
	wait_until(!count_segments());
	free(text);
}

static void one_mount_finishes_the_queues_of_two(void **state)
{
	struct cache *second;

	assert_int_equal(try_mount(COMMIT_BACKGROUND, &second), 0);
	hold_directory();
	put(store, "d/a", "first");
	put(cache_store(second), "f/", "");
	put(cache_store(second), "f/a", "second");
	gate = CUT_OFF;
	cache_destroy(second);
	crash();
	mount_as(COMMIT_NOTHING);
	assert_null(cache_journal(cache));
	crash();
	mount_as(COMMIT_AT_CLOSE);
	assert_int_equal(wait_for_all(), 0);
	assert_holds("d/a", "first");
	assert_holds("f/a", "second");
}

/* Return: the length of the log that this leaves, whose path is put in @path. */
static off_t leave_a_log(char path[PATH_MAX])
{
	glob_t found;
	struct stat st;

	put(&mem.store, "old", "moved contents");
	hold_directory();
	put(store, "d/a", "first contents");
	move(store, "old", "d/b");
	put(store, "d/c", "third contents");
	crash();
	found = find_segments();
	assert_int_equal(found.gl_pathc, 1);
	stpcpy(path, *found.gl_pathv);
	globfree(&found);
	assert_int_equal(stat(path, &st), 0);
	return st.st_size;
}

static void assert_nothing_wrong(void)
{
	static const char *const right[][2] = { { "d/", "" },
						{ "d/a", "first contents" },
						{ "d/b", "moved contents" },
						{ "d/c", "third contents" },
						{ "old", "moved contents" } };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(right); i++) {
		if (memstore_find(&mem, right[i][0])) {
			assert_holds(right[i][0], right[i][1]);
			count++;
		}
	}
	for (const struct memstore_object *each = mem.objects; each; each = each->next)
		count--;
	assert_int_equal(count, 0);
	assert_true(memstore_find(&mem, "old") || memstore_find(&mem, "d/b"));
}

static void damage_gives_no_wrong_byte_or_name(void **state)
{
	for (off_t at = 0, size = 1; at < 2 * size; at += 29) {
		char path[PATH_MAX], byte;
		int fd;

		size = leave_a_log(path);
		fd = open(path, O_RDWR);
		if (at >= size) {
			assert_int_equal(ftruncate(fd, (at - size) % size), 0);
		} else {
			assert_int_equal(pread(fd, &byte, 1, at), 1);
			byte ^= 4;
			assert_int_equal(pwrite(fd, &byte, 1, at), 1);
		}
		close(fd);
		mount_as(COMMIT_AT_CLOSE);
		wait_for_all();
		assert_nothing_wrong();
		tear_down(state);
		set_up(state);
	}
}

static void the_files_after_a_damaged_record_are_kept(void **state)
{
	char path[PATH_MAX];
	struct strbuf kept = { 0 };
	int fd;

	leave_a_log(path);
	fd = open(path, O_RDWR);
	assert_int_equal(pwrite(fd, "?", 1, 70), 1);
	close(fd);
	mount_as(COMMIT_BACKGROUND);
	assert_int_equal(wait_for_all(), -EIO);
	assert_int_equal(kept_scan(dir, geteuid(), describe_kept, &kept), 0);
	assert_contains(strbuf_str(&kept), "d/a=first contents(journal)");
	assert_contains(strbuf_str(&kept), "d/c=third contents(journal)");
	assert_holds("old", "moved contents");
	assert_int_equal(count_segments(), 0);
	strbuf_free(&kept);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_log_stays_within_its_bound_and_ends_empty),
		TEST(one_mount_finishes_the_queues_of_two),
		TEST(damage_gives_no_wrong_byte_or_name),
		TEST(the_files_after_a_damaged_record_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
