/* The cache directory: who may use it, what others do to it, and mounts that share it. */
#include "disk_fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "disk/upload_record.h"

#define SMALL (60 * KIB)

static void make_file(const char *path)
{
	int fd = creat(path, 0600);

	assert_int_equal(write(fd, "mine", 4), 4);
	close(fd);
}

static void fill(unsigned first, unsigned count)
{
	for (unsigned i = first; i < first + count; i++)
		assert_int_equal(bed_put(bed.disk, i, SMALL), 0);
}

static void close_disk(void)
{
	disk_close(bed.disk);
	bed.disk = NULL;
}

static void expect_refusal(int error, const char *words)
{
	struct disk_config config = bed_config(MIB);
	struct disk *disk;
	struct err err;

	assert_int_equal(disk_open(&config, bed.pool, &disk, &err), error);
	assert_contains(err.msg, bed.cache_dir);
	assert_contains(err.msg, words);
}

static void an_unfit_directory_is_refused(void **state)
{
	make_file(bed_path(bed.root, "some"));
	expect_refusal(-ENOTDIR, "cannot create");
	bed_remove(bed_path(bed.root, "some"));
	bed_open(MIB);
	close_disk();
	assert_int_equal(chmod(bed.home, 0770), 0);
	expect_refusal(-EPERM, "other users can write");
	if (chown(bed.home, geteuid() + 1, -1) == 0)
		expect_refusal(-EPERM, "belongs to another user");
	bed_remove(bed.home);
	assert_int_equal(symlink(bed.root, bed.home), 0);
	expect_refusal(-ENOTDIR, "cannot open");
}

static void foreign_files_are_left_alone(void **state)
{
	struct bed_survey survey;
	char *name;

	bed_open(MIB);
	fill(0, 1);
	survey = bed_survey();
	name = strrchr(survey.a_block, '/') + 1;
	make_file(bed_path(bed.cache_dir, name));
	assert_int_equal(mkdir(bed_path(bed.cache_dir, "s3rdmafs-v2-0"), 0700), 0);
	make_file(bed_path(bed.cache_dir, "s3rdmafs-v2-0/ledger"));
	name[10] = name[10] == '0' ? '1' : '0';
	make_file(survey.a_block);
	make_file(bed_path(bed.home, name));
	memcpy(name, "notes", sizeof("notes"));
	make_file(survey.a_block);
	fill(1, 50);
	bed_open(4 * KIB);
	assert_int_equal(bed_survey().files, 5 + 1); /* and the ledger */
}

static void symbolic_links_are_not_followed(void **state)
{
	struct bed_survey survey;
	struct stat st;

	bed_open(MIB);
	fill(0, 1);
	survey = bed_survey();
	assert_int_equal(rename(survey.a_block, bed_path(bed.root, "block")), 0);
	assert_int_equal(symlink(bed_path(bed.root, "block"), survey.a_block), 0);
	assert_false(bed_get(bed.disk, 0, SMALL));
	assert_int_equal(bed_put(bed.disk, 0, SMALL), -EEXIST);
	assert_int_equal(lstat(survey.a_block, &st), 0);

	assert_int_equal(rename(bed_path(bed.root, "block"), survey.a_block), 0);
	*strrchr(survey.a_block, '/') = '\0';
	assert_int_equal(rename(survey.a_block, bed_path(bed.root, "shard")), 0);
	assert_int_equal(symlink(bed_path(bed.root, "shard"), survey.a_block), 0);
	assert_false(bed_get(bed.disk, 0, SMALL));
	bed_open(4 * KIB);
	assert_int_equal(bed_survey().files, 1 + 1);
}

static void a_deleted_directory_is_made_again(void **state)
{
	const struct range range = { 0, MIB };
	struct spill *spill;

	bed_open(2 * MIB);
	assert_int_equal(spill_create(bed.disk, &spill), 0);
	assert_int_equal(bed_spill(spill, 1, range), 0);
	fill(0, 10);
	bed_remove(bed_path(bed.root, "some"));
	assert_false(bed_get(bed.disk, 0, SMALL));
	fill(0, 10);
	assert_true(bed_get(bed.disk, 0, SMALL));
	assert_int_equal(bed_status().evicted_blocks, 0);
	assert_in_range(bed_status().used, MIB + 10 * SMALL, 2 * MIB);
	assert_true(bed_spill_holds(spill, 1, range));
	spill_destroy(spill);
}

static void the_ledger_mends_itself(void **state)
{
	struct bed_survey survey;
	uint64_t used;

	bed_open(MIB);
	fill(0, 20);
	assert_int_equal(truncate(bed_path(bed.home, "ledger"), 0), 0);
	fill(20, 5);
	assert_in_range(bed_survey().bytes, MIB * 3 / 4, MIB);
	bed_remove(bed_path(bed.home, "ledger"));
	fill(25, 5);
	assert_in_range(bed_survey().bytes, MIB * 3 / 4, MIB);

	used = bed_status().used;
	make_file(bed_path(bed.home, "ledger"));
	bed_open(MIB);
	assert_int_equal(bed_status().used, used);
	survey = bed_survey();
	*strrchr(survey.a_block, '/') = '\0';
	bed_remove(survey.a_block);
	bed_open(MIB);
	assert_true(bed_status().used <= used - SMALL);
}

static void a_ledger_that_cannot_be_written_is_kept_in_memory(void **state)
{
	bed_open(MIB);
	faults.ledger_error = ENOSPC;
	fill(0, 30);
	assert_in_range(bed_survey().bytes, MIB * 3 / 4, MIB);
	faults.ledger_error = 0;
	bed_open(MIB);
	assert_in_range(bed_status().used, MIB * 3 / 4, MIB);
}

static void a_stopped_mount_does_not_stop_the_others(void **state)
{
	struct flock first_byte = { .l_type = F_WRLCK, .l_len = 1 };
	int stopped;

	bed_open(MIB);
	stopped = open(bed_path(bed.home, "ledger"), O_RDWR | O_CLOEXEC);
	assert_int_equal(fcntl(stopped, F_OFD_SETLKW, &first_byte), 0);
	fill(0, 40);
	assert_true(bed_get(bed.disk, 39, SMALL));
	assert_true(bed_survey().bytes <= MIB);
	close(stopped);
}

static void blocks_emptied_unseen_do_not_stay_charged(void **state)
{
	struct bed_survey survey;

	bed_open(3 * MIB / 2);
	assert_int_equal(bed_put(bed.disk, 1, MIB), 0);
	survey = bed_survey();
	assert_int_equal(truncate(survey.a_block, 0), 0);
	assert_int_equal(bed_put(bed.disk, 2, MIB), 0);
}

static void a_smaller_budget_shrinks_the_cache(void **state)
{
	bed_open(0);
	fill(0, 60);
	assert_int_equal(bed_survey().blocks, 60);
	bed_open(MIB);
	wait_until(bed_status().used <= MIB);
	assert_in_range(bed_survey().bytes, MIB / 2, MIB);
}

static bool churn(void)
{
	struct disk *disk = bed_open_with(bed_config(2 * MIB));
	uint64_t seed = getpid();
	bool ok = true;

	for (unsigned turn = 0; turn < 200; turn++) {
		unsigned number = pick(&seed, 50);

		ok &= bed_get(disk, number, SMALL) || !bed_put(disk, number, SMALL);
	}
	bed.disk = disk;
	ok &= !bed_status().damaged_blocks && !bed_put(disk, getpid() + 100, SMALL);
	close_disk();
	return ok;
}

static void two_processes_share_one_budget(void **state)
{
	pid_t first = bed_fork(churn), second = bed_fork(churn);
	uint64_t used;

	assert_int_equal(bed_wait(first), 0);
	assert_int_equal(bed_wait(second), 0);
	assert_in_range(bed_survey().bytes, 3 * MIB / 2, 2 * MIB);
	bed_open(4 * MIB);
	used = bed_status().used;
	bed_remove(bed_path(bed.home, "ledger"));
	bed_open(4 * MIB);
	assert_int_equal(bed_status().used, used);
}

static bool spill_then_die_writing(void)
{
	struct spill *spill;

	bed_open(8 * MIB);
	if (spill_create(bed.disk, &spill) || bed_spill(spill, 1, (struct range){ 0, 5 * MIB }) ||
	    bed_put(bed.disk, 1, SMALL))
		return false;
	raise(SIGSTOP);
	faults.die_writing = true;
	return bed_put(bed.disk, 2, MIB);
}

static void a_killed_mount_leaves_only_whole_blocks(void **state)
{
	const struct range range = { 0, 5 * MIB };
	pid_t child = bed_fork(spill_then_die_writing);
	struct spill *spill;
	int refusal;

	assert_true(WIFSTOPPED(bed_wait(child)));
	bed_open(8 * MIB);
	assert_int_equal(spill_create(bed.disk, &spill), 0);
	refusal = bed_spill(spill, 1, range);
	kill(child, SIGCONT);
	assert_int_equal(WTERMSIG(bed_wait(child)), SIGKILL);
	assert_int_equal(refusal, -ENOSPC);
	wait_until(bed_spill(spill, 1, range) == 0);
	assert_true(bed_get(bed.disk, 1, SMALL));
	spill_destroy(spill);

	if (faults.no_tmpfile)
		bed_open(8 * MIB);
	assert_int_equal(bed_survey().files, 1 + 1);
}

static void files_can_be_made_without_o_tmpfile(void **state)
{
	faults.no_tmpfile = true;
	a_killed_mount_leaves_only_whole_blocks(state);
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

static void count_record(void *count, const char *key, const char *upload_id,
			 struct journal_record record)
{
	++*(unsigned *)count;
	journal_release(bed.disk, record, true);
}

static void a_record_is_held_without_a_descriptor(void **state)
{
	struct journal_record records[4];
	unsigned unheld = 0;
	int lowest;

	bed_open(8 * MIB);
	lowest = lowest_free_descriptor();
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		records[i] = journal_add(bed.disk, "key", "id");
	assert_int_equal(lowest_free_descriptor(), lowest);
	journal_scan(bed.disk, count_record, &unheld);
	assert_int_equal(unheld, 0);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		journal_release(bed.disk, records[i], false);
	journal_scan(bed.disk, count_record, &unheld);
	assert_int_equal(unheld, ARRAY_SIZE(records));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bed_test(an_unfit_directory_is_refused),
		bed_test(foreign_files_are_left_alone),
		bed_test(symbolic_links_are_not_followed),
		bed_test(a_deleted_directory_is_made_again),
		bed_test(the_ledger_mends_itself),
		bed_test(a_ledger_that_cannot_be_written_is_kept_in_memory),
		bed_test(a_stopped_mount_does_not_stop_the_others),
		bed_test(blocks_emptied_unseen_do_not_stay_charged),
		bed_test(a_smaller_budget_shrinks_the_cache),
		bed_test(two_processes_share_one_budget),
		bed_test(a_killed_mount_leaves_only_whole_blocks),
		bed_test(files_can_be_made_without_o_tmpfile),
		bed_test(a_record_is_held_without_a_descriptor),
	};

	return bed_run(tests, ARRAY_SIZE(tests));
}
