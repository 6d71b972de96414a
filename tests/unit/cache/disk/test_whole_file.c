/* Whole files: which blocks go into them, how they are evicted, and when they are lent. */
#include "disk_fixture.h"

#include <unistd.h>

#include "disk/backing_files.h"
#include "disk/space_limit.h"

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

	assert_int_equal(space_reserve_for_spill(fixture.disk, 15 * MIB), SPACE_OVER_LIMIT);
	/* A change that could not be stored is kept all the same. */
	assert_int_equal(space_reserve(fixture.disk, RESERVE_UNSAVED, 15 * MIB), 0);
	space_unreserve(fixture.disk, RESERVE_UNSAVED, 15 * MIB);
	assert_false(backing_file_has_changed(first));
	backing_file_close(first);
	assert_int_equal(space_reserve_for_spill(fixture.disk, 15 * MIB), 0);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_sequential_read_is_written_once),
		fixture_test(scattered_reads_take_only_their_size_until_they_are_gathered),
		fixture_test(a_loop_over_two_files_that_do_not_fit_gets_hits),
		fixture_test(an_open_file_stays_and_leaves_room_for_others),
		fixture_test(a_file_that_eviction_cut_short_grows_back),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
