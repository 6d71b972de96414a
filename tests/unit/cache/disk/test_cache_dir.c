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
		assert_int_equal(fixture_put(fixture.disk, i, SMALL), 0);
}

static void close_disk(void)
{
	disk_close(fixture.disk);
	fixture.disk = NULL;
}

static void expect_refusal(int error, const char *words)
{
	struct disk_config config = fixture_config(MIB);
	struct disk *disk;
	struct err err;

	assert_int_equal(disk_open(&config, fixture.pool, &disk, &err), error);
	assert_contains(err.msg, fixture.cache_dir);
	assert_contains(err.msg, words);
}

static void an_unsafe_directory_is_refused(void **state)
{
	make_file(fixture_path(fixture.root, "some"));
	expect_refusal(-ENOTDIR, "cannot create");
	fixture_remove(fixture_path(fixture.root, "some"));
	fixture_open(MIB);
	close_disk();
	assert_int_equal(chmod(fixture.user_dir, 0770), 0);
	expect_refusal(-EPERM, "other users can write");
	if (chown(fixture.user_dir, geteuid() + 1, -1) == 0)
		expect_refusal(-EPERM, "belongs to another user");
	fixture_remove(fixture.user_dir);
	assert_int_equal(symlink(fixture.root, fixture.user_dir), 0);
	expect_refusal(-ENOTDIR, "cannot open");
}

static void foreign_files_are_left_alone(void **state)
{
	struct fixture_scan scan;
	char *name;

	fixture_open(MIB);
	fill(0, 1);
	scan = fixture_scan();
	name = strrchr(scan.a_block, '/') + 1;
	make_file(fixture_path(fixture.cache_dir, name));
	assert_int_equal(mkdir(fixture_path(fixture.cache_dir, "s3rdmafs-v2-0"), 0700), 0);
	make_file(fixture_path(fixture.cache_dir, "s3rdmafs-v2-0/ledger"));
	name[10] = name[10] == '0' ? '1' : '0';
	make_file(scan.a_block);
	make_file(fixture_path(fixture.user_dir, name));
	memcpy(name, "notes", sizeof("notes"));
	make_file(scan.a_block);
	fill(1, 50);
	fixture_open(4 * KIB);
	assert_int_equal(fixture_scan().files, 5 + 1); /* and the ledger */
}

static void symbolic_links_are_not_followed(void **state)
{
	struct fixture_scan scan;
	struct stat st;

	fixture_open(MIB);
	fill(0, 1);
	scan = fixture_scan();
	assert_int_equal(rename(scan.a_block, fixture_path(fixture.root, "block")), 0);
	assert_int_equal(symlink(fixture_path(fixture.root, "block"), scan.a_block), 0);
	assert_false(fixture_get(fixture.disk, 0, SMALL));
	assert_int_equal(fixture_put(fixture.disk, 0, SMALL), -EEXIST);
	assert_int_equal(lstat(scan.a_block, &st), 0);

	assert_int_equal(rename(fixture_path(fixture.root, "block"), scan.a_block), 0);
	*strrchr(scan.a_block, '/') = '\0';
	assert_int_equal(rename(scan.a_block, fixture_path(fixture.root, "shard")), 0);
	assert_int_equal(symlink(fixture_path(fixture.root, "shard"), scan.a_block), 0);
	assert_false(fixture_get(fixture.disk, 0, SMALL));
	fixture_open(4 * KIB);
	assert_int_equal(fixture_scan().files, 1 + 1);
}

static void a_deleted_directory_is_made_again(void **state)
{
	const struct range range = { 0, MIB };
	struct spill *spill;

	fixture_open(2 * MIB);
	assert_int_equal(spill_create(fixture.disk, &spill), 0);
	assert_int_equal(fixture_spill(spill, 1, range), 0);
	fill(0, 10);
	fixture_remove(fixture_path(fixture.root, "some"));
	assert_false(fixture_get(fixture.disk, 0, SMALL));
	fill(0, 10);
	assert_true(fixture_get(fixture.disk, 0, SMALL));
	assert_int_equal(fixture_status().evicted_blocks, 0);
	assert_in_range(fixture_status().used, MIB + 10 * SMALL, 2 * MIB);
	assert_true(fixture_spill_holds(spill, 1, range));
	spill_destroy(spill);
}

static void a_damaged_ledger_is_rebuilt(void **state)
{
	struct fixture_scan scan;
	uint64_t used;

	fixture_open(MIB);
	fill(0, 20);
	assert_int_equal(truncate(fixture_path(fixture.user_dir, "ledger"), 0), 0);
	fill(20, 5);
	assert_in_range(fixture_scan().bytes, MIB * 3 / 4, MIB);
	fixture_remove(fixture_path(fixture.user_dir, "ledger"));
	fill(25, 5);
	assert_in_range(fixture_scan().bytes, MIB * 3 / 4, MIB);

	used = fixture_status().used;
	make_file(fixture_path(fixture.user_dir, "ledger"));
	fixture_open(MIB);
	assert_int_equal(fixture_status().used, used);
	scan = fixture_scan();
	*strrchr(scan.a_block, '/') = '\0';
	fixture_remove(scan.a_block);
	fixture_open(MIB);
	assert_true(fixture_status().used <= used - SMALL);
}

static void a_ledger_that_cannot_be_written_is_kept_in_memory(void **state)
{
	fixture_open(MIB);
	faults.ledger_error = ENOSPC;
	fill(0, 30);
	assert_in_range(fixture_scan().bytes, MIB * 3 / 4, MIB);
	faults.ledger_error = 0;
	fixture_open(MIB);
	assert_in_range(fixture_status().used, MIB * 3 / 4, MIB);
}

static void a_stopped_mount_does_not_stop_the_others(void **state)
{
	struct flock first_byte = { .l_type = F_WRLCK, .l_len = 1 };
	int stopped;

	fixture_open(MIB);
	stopped = open(fixture_path(fixture.user_dir, "ledger"), O_RDWR | O_CLOEXEC);
	assert_int_equal(fcntl(stopped, F_OFD_SETLKW, &first_byte), 0);
	fill(0, 40);
	assert_true(fixture_get(fixture.disk, 39, SMALL));
	assert_true(fixture_scan().bytes <= MIB);
	close(stopped);
}

static void externally_truncated_blocks_do_not_stay_charged(void **state)
{
	struct fixture_scan scan;

	fixture_open(3 * MIB / 2);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), 0);
	scan = fixture_scan();
	assert_int_equal(truncate(scan.a_block, 0), 0);
	assert_int_equal(fixture_put(fixture.disk, 2, MIB), 0);
}

static void a_smaller_cache_size_shrinks_the_cache(void **state)
{
	fixture_open(0);
	fill(0, 60);
	assert_int_equal(fixture_scan().blocks, 60);
	fixture_open(MIB);
	wait_until(fixture_status().used <= MIB);
	assert_in_range(fixture_scan().bytes, MIB / 2, MIB);
}

static bool churn(void)
{
	struct disk *disk = fixture_open_with(fixture_config(2 * MIB));
	uint64_t seed = getpid();
	bool ok = true;

	for (unsigned turn = 0; turn < 200; turn++) {
		unsigned number = pick(&seed, 50);

		ok &= fixture_get(disk, number, SMALL) || !fixture_put(disk, number, SMALL);
	}
	fixture.disk = disk;
	ok &= !fixture_status().damaged_blocks && !fixture_put(disk, getpid() + 100, SMALL);
	close_disk();
	return ok;
}

static void two_processes_share_one_cache_size(void **state)
{
	pid_t first = fixture_fork(churn), second = fixture_fork(churn);
	uint64_t used;

	assert_int_equal(fixture_wait(first), 0);
	assert_int_equal(fixture_wait(second), 0);
	assert_in_range(fixture_scan().bytes, 3 * MIB / 2, 2 * MIB);
	fixture_open(4 * MIB);
	used = fixture_status().used;
	fixture_remove(fixture_path(fixture.user_dir, "ledger"));
	fixture_open(4 * MIB);
	assert_int_equal(fixture_status().used, used);
}

static bool spill_then_die_writing(void)
{
	struct spill *spill;

	fixture_open(8 * MIB);
	if (spill_create(fixture.disk, &spill) ||
	    fixture_spill(spill, 1, (struct range){ 0, 5 * MIB }) ||
	    fixture_put(fixture.disk, 1, SMALL))
		return false;
	raise(SIGSTOP);
	faults.die_writing = true;
	return fixture_put(fixture.disk, 2, MIB);
}

static void a_killed_mount_leaves_only_whole_blocks(void **state)
{
	const struct range range = { 0, 5 * MIB };
	pid_t child = fixture_fork(spill_then_die_writing);
	struct spill *spill;
	int refusal;

	assert_true(WIFSTOPPED(fixture_wait(child)));
	fixture_open(8 * MIB);
	assert_int_equal(spill_create(fixture.disk, &spill), 0);
	refusal = fixture_spill(spill, 1, range);
	kill(child, SIGCONT);
	assert_int_equal(WTERMSIG(fixture_wait(child)), SIGKILL);
	assert_int_equal(refusal, -ENOSPC);
	wait_until(fixture_spill(spill, 1, range) == 0);
	assert_true(fixture_get(fixture.disk, 1, SMALL));
	spill_destroy(spill);

	if (faults.no_tmpfile)
		fixture_open(8 * MIB);
	assert_int_equal(fixture_scan().files, 1 + 1);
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
			 struct upload_record record)
{
	++*(unsigned *)count;
	upload_record_release(fixture.disk, record, true);
}

static void a_record_is_held_without_a_descriptor(void **state)
{
	struct upload_record records[4];
	unsigned unheld = 0;
	int lowest;

	fixture_open(8 * MIB);
	lowest = lowest_free_descriptor();
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		records[i] = upload_record_add(fixture.disk, "key", "id");
	assert_int_equal(lowest_free_descriptor(), lowest);
	upload_record_scan(fixture.disk, count_record, &unheld);
	assert_int_equal(unheld, 0);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		upload_record_release(fixture.disk, records[i], false);
	upload_record_scan(fixture.disk, count_record, &unheld);
	assert_int_equal(unheld, ARRAY_SIZE(records));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(an_unsafe_directory_is_refused),
		fixture_test(foreign_files_are_left_alone),
		fixture_test(symbolic_links_are_not_followed),
		fixture_test(a_deleted_directory_is_made_again),
		fixture_test(a_damaged_ledger_is_rebuilt),
		fixture_test(a_ledger_that_cannot_be_written_is_kept_in_memory),
		fixture_test(a_stopped_mount_does_not_stop_the_others),
		fixture_test(externally_truncated_blocks_do_not_stay_charged),
		fixture_test(a_smaller_cache_size_shrinks_the_cache),
		fixture_test(two_processes_share_one_cache_size),
		fixture_test(a_killed_mount_leaves_only_whole_blocks),
		fixture_test(files_can_be_made_without_o_tmpfile),
		fixture_test(a_record_is_held_without_a_descriptor),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
