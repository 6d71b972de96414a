/* Whole files: which blocks go into them, how they are evicted, and when they are lent. */
#include "disk_fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "disk/backing_files.h"
#include "disk/backing_jobs.h"
#include "disk/space_limit.h"
#include "disk/whole_file.h"

#define BLOCKS 12
#define SIZE (BLOCKS * MIB)

static const struct store_object object = { .size = SIZE, .etag = "v1" };
static const char *const keys[] = { "0", "1", "2" };

static struct block_cache_key key_of(unsigned number)
{
	return (struct block_cache_key){ keys[number], &object };
}

static void open_cache(uint64_t size)
{
	struct err err;

	fixture_open(size);
	assert_int_equal(backing_files_start(fixture.disk, &err), 0);
}

/* Read a block as a mount would. Return: whether it was a hit. */
static bool fetch(unsigned number, unsigned block, bool in_order)
{
	struct range range = { block * MIB, (block + 1) * MIB };
	struct disk_piece right = { range, fixture_bytes(number, range), NULL };
	struct disk_piece read = { range, fixture_bytes(~number, range), NULL };
	bool hit = !range_len(block_cache_read(fixture.disk, key_of(number), &read));

	if (hit)
		assert_int_equal(memcmp(read.data, right.data, MIB), 0);
	else if (in_order)
		assert_int_equal(block_cache_write_in_order(fixture.disk, key_of(number), &right),
				 0);
	else
		assert_int_equal(block_cache_write(fixture.disk, key_of(number), &right), 0);
	free(right.data);
	free(read.data);
	return hit;
}

static unsigned pass(unsigned number)
{
	unsigned hits = 0;

	for (unsigned block = 0; block < BLOCKS; block++)
		hits += fetch(number, block, true);
	return hits;
}

/* Seal the file first, because an open waits for that only so long. */
static int borrow(unsigned number, struct backing_file **out)
{
	backing_file_prepare_share(fixture.disk, key_of(number), (struct range){ 0, SIZE });
	return backing_file_open(fixture.disk, key_of(number), out);
}

static void expect_backing(unsigned number)
{
	char *right = fixture_bytes(number, (struct range){ 0, SIZE }), *read = malloc(SIZE + 1);
	struct backing_file *file;

	assert_int_equal(borrow(number, &file), 0);
	assert_int_equal(pread(backing_file_fd(file), read, SIZE + 1, 0), SIZE);
	assert_int_equal(memcmp(read, right, SIZE), 0);
	backing_file_close(file);
	free(right);
	free(read);
}

static void open_in_memory(uint64_t size)
{
	fixture_mount_tmpfs(64 * MIB); /* only for speed */
	open_cache(size);
}

static void a_sequential_read_is_written_once(void **state)
{
	open_in_memory(32 * MIB);
	pass(0);
	assert_int_equal(fixture_scan().blocks, 2);
	expect_backing(0);
	assert_int_equal(fixture_status().cache_write_bytes, SIZE);
}

static void scattered_reads_take_only_their_size_until_they_are_gathered(void **state)
{
	struct backing_file *file;

	open_in_memory(32 * MIB);
	fetch(0, 0, true);
	fetch(0, BLOCKS - 1, false);
	fetch(0, 5, false);
	assert_in_range(fixture_status().used, 3 * MIB, 3 * MIB + 100 * KIB);
	assert_int_equal(borrow(0, &file), -ENOENT);
	assert_int_equal(pass(0), 3);
	expect_backing(0);
	assert_int_equal(fixture_scan().blocks, 2);
	assert_in_range(fixture_status().used, SIZE, SIZE + 100 * KIB);
}

static void a_loop_over_two_files_that_do_not_fit_gets_hits(void **state)
{
	unsigned hits = 0;

	open_in_memory(20 * MIB);
	for (unsigned i = 0; i < 8; i++) {
		hits += pass(i % 2);
		assert_in_range(fixture_scan().bytes, 0, 20 * MIB);
	}
	assert_in_range(hits, 2 * BLOCKS, 6 * BLOCKS);
}

static void an_open_file_stays_and_leaves_room_for_others(void **state)
{
	struct backing_file *first, *second;

	open_in_memory(26 * MIB);
	pass(0);
	pass(1);
	assert_int_equal(borrow(0, &first), 0);
	assert_int_equal(borrow(1, &second), -ENOENT);
	pass(2);
	assert_int_equal(pass(0), BLOCKS);

	/* Unsaved data still gets all of cache_size, and evicts everything else first. */
	assert_int_equal(space_reserve(fixture.disk, RESERVE_UNSAVED, 26 * MIB), 0);
	assert_in_range(fixture_scan().bytes, SIZE, SIZE + 100 * KIB);
	assert_int_equal(space_reserve(fixture.disk, RESERVE_UNSAVED, 1), SPACE_OVER_LIMIT);
	space_unreserve(fixture.disk, RESERVE_UNSAVED, 26 * MIB);
	assert_false(backing_file_has_changed(first));
	backing_file_close(first);
	assert_int_equal(space_reserve(fixture.disk, RESERVE_UNSAVED, 15 * MIB), 0);
	assert_in_range(fixture_scan().bytes, 0, 11 * MIB);
	space_unreserve(fixture.disk, RESERVE_UNSAVED, 15 * MIB);
}

static void a_file_that_eviction_cut_short_grows_back(void **state)
{
	open_in_memory(16 * MIB);
	pass(0);
	expect_backing(0);
	assert_true(space_evict(fixture.disk, 1));
	assert_int_equal(pass(0), BLOCKS - 2);
	expect_backing(0);
	assert_int_equal(fixture_status().damaged_blocks, 0);
}

static struct whole_file held; /* stands for another mount that has the first object open */

static void hold(void)
{
	assert_int_equal(whole_file_open(&held, fixture.disk, key_of(0)), 0);
}

static void lengthen_held(void)
{
	assert_int_equal(ftruncate(held.io.fd, SIZE), 0);
}

static void expect_held_size(uint64_t size)
{
	assert_int_equal(lseek(held.io.fd, 0, SEEK_END), size);
}

static void growing_never_cuts_what_another_mount_added_meanwhile(void **state)
{
	open_in_memory(32 * MIB);
	fetch(0, 0, true);
	hold();
	faults.before_resize = lengthen_held;
	fetch(0, 1, true);
	expect_held_size(SIZE);
	whole_file_close(&held);
}

static void a_file_grows_without_fallocate(void **state)
{
	faults.no_holes = true;
	a_sequential_read_is_written_once(state);
}

static void a_wrong_size_is_mended_only_once_the_file_is_closed(void **state)
{
	struct backing_file *file;

	open_in_memory(32 * MIB);
	pass(0);
	hold();
	assert_int_equal(ftruncate(held.io.fd, SIZE + 1), 0);
	assert_int_equal(borrow(0, &file), -ENOENT);
	expect_held_size(SIZE + 1);
	whole_file_close(&held);
	expect_backing(0);
}

static void a_file_is_not_lent_while_a_mount_that_lost_its_lease_may_cut_it(void **state)
{
	struct backing_file *file;

	open_in_memory(32 * MIB);
	pass(0);
	hold();
	assert_int_equal(shard_take_lease(held.io.fd), 0);
	assert_int_equal(fcntl(held.io.fd, F_SETLEASE, F_UNLCK), 0);
	assert_int_equal(borrow(0, &file), -ENOENT);
	whole_file_close(&held);
	expect_backing(0);
}

static void bytes_that_never_reached_the_disk_are_not_sealed(void **state)
{
	struct backing_file *file;

	open_in_memory(32 * MIB);
	pass(0);
	faults.lost_writes = true;
	assert_int_equal(borrow(0, &file), -ENOENT);
	assert_int_equal(fixture_status().damaged_blocks, 1);
}

static void a_failed_flush_drops_the_pages(void **state)
{
	open_in_memory(32 * MIB);
	fetch(0, 0, true);
	hold();
	faults.flush_error = EIO;
	assert_int_equal(whole_file_store_seal(&held, &(struct whole_seal){ 1 }), -EIO);
	assert_true(faults.pages_dropped);
	whole_file_close(&held);
}

/* A write to a filesystem that is full until the cache gives way. */
static int write_once_cache_is_gone(void *arg)
{
	return fixture_scan().blocks ? -ENOSPC : 0;
}

static void a_file_that_daemons_keep_busy_yields_on_a_full_disk(void **state)
{
	open_in_memory(32 * MIB);
	fetch(0, 0, true);
	hold();
	assert_int_equal(space_retry_while_full(fixture.disk, MIB, write_once_cache_is_gone, NULL),
			 0);
	expect_held_size(MIB);
	whole_file_close(&held);
}

static void a_lent_file_is_not_removed_in_vain_on_a_full_disk(void **state)
{
	struct backing_file *file;

	open_in_memory(32 * MIB);
	pass(0);
	assert_int_equal(borrow(0, &file), 0);
	assert_int_equal(space_retry_while_full(fixture.disk, MIB, write_once_cache_is_gone, NULL),
			 -ENOSPC);
	backing_file_close(file);
}

static void holes_are_not_filled_while_unsaved_data_waits_for_space(void **state)
{
	struct disk_piece first = { { 0, MIB }, fixture_bytes(0, (struct range){ 0, MIB }), NULL };

	open_in_memory(32 * MIB);
	fetch(0, 1, true);
	fixture.disk->starved_writers++;
	assert_int_equal(block_cache_write(fixture.disk, key_of(0), &first), -ENOSPC);
	fixture.disk->starved_writers--;
	free(first.data);
}

static void a_search_that_finds_only_open_files_is_not_repeated_at_once(void **state)
{
	struct whole_file open[40];
	char name[16];

	open_in_memory(48 * MIB);
	for (unsigned i = 0; i < ARRAY_SIZE(open); i++) {
		struct block_cache_key key = { name, &object };

		snprintf(name, sizeof(name), "%u", i);
		assert_int_equal(whole_file_grow(fixture.disk, key, (struct range){ MIB - 1, MIB },
						 GROW_INTO_FREE_SPACE),
				 0);
		assert_int_equal(whole_file_open(&open[i], fixture.disk, key), 0);
	}
	assert_false(space_evict(fixture.disk, 1));
	ASSUME_LOCKED(&fixture.disk->accounting.lock);
	assert_true(fixture.disk->eviction_futile_until);
	assert_int_equal(fixture_put(fixture.disk, 0, KIB), 0); /* which can be evicted */
	assert_false(fixture.disk->eviction_futile_until);
	for (unsigned i = 0; i < ARRAY_SIZE(open); i++)
		whole_file_close(&open[i]);
}

static void a_job_that_has_started_survives_a_full_queue(void **state)
{
	struct backing_jobs jobs;
	char key[16];

	open_in_memory(32 * MIB);
	pass(0);
	backing_jobs_init(&jobs, fixture.disk);
	for (unsigned i = 0; i < BACKGROUND_JOBS_MAX; i++) {
		snprintf(key, sizeof(key), "other %u", i);
		backing_jobs_add(&jobs, (struct block_cache_key){ key, &object });
	}
	backing_jobs_do_share(&jobs, key_of(0), (struct range){ 0, MIB });
	backing_jobs_do_share(&jobs, key_of(0), (struct range){ MIB, SIZE });
	backing_jobs_fini(&jobs);
	assert_int_equal(fixture_status().cache_read_bytes, SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_sequential_read_is_written_once),
		fixture_test(scattered_reads_take_only_their_size_until_they_are_gathered),
		fixture_test(a_loop_over_two_files_that_do_not_fit_gets_hits),
		fixture_test(an_open_file_stays_and_leaves_room_for_others),
		fixture_test(a_file_that_eviction_cut_short_grows_back),
		fixture_test(growing_never_cuts_what_another_mount_added_meanwhile),
		fixture_test(a_file_grows_without_fallocate),
		fixture_test(a_wrong_size_is_mended_only_once_the_file_is_closed),
		fixture_test(a_file_is_not_lent_while_a_mount_that_lost_its_lease_may_cut_it),
		fixture_test(bytes_that_never_reached_the_disk_are_not_sealed),
		fixture_test(a_failed_flush_drops_the_pages),
		fixture_test(a_file_that_daemons_keep_busy_yields_on_a_full_disk),
		fixture_test(a_lent_file_is_not_removed_in_vain_on_a_full_disk),
		fixture_test(holes_are_not_filled_while_unsaved_data_waits_for_space),
		fixture_test(a_search_that_finds_only_open_files_is_not_repeated_at_once),
		fixture_test(a_job_that_has_started_survives_a_full_queue),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
