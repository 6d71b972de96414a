/* Spills: their contents, the space that they are charged, and the eviction of blocks for them. */
#include "disk_fixture.h"

#include <unistd.h>

#include "base/thread.h"
#include "disk/spill_file.h"

static struct spill *create(void)
{
	struct spill *spill = NULL;

	assert_int_equal(spill_create(fixture.disk, &spill), 0);
	return spill;
}

static void open_without_dir(uint64_t size)
{
	struct disk_config config = fixture_config(size);

	config.dir = NULL;
	fixture.disk = fixture_open_with(config);
}

static struct range pick_range(uint64_t *seed, uint64_t size)
{
	uint64_t unit = pick(seed, 2) ? 64 * KIB : 1, start = pick(seed, size);
	uint64_t len = pick(seed, pick(seed, 2) ? 400 * KIB : 9000);

	return (struct range){ align_down(start, unit), align_up(MIN(start + len, size), unit) };
}

static void any_writes_match_a_model(void **state)
{
	const struct range all = { 0, 4 * MIB };
	char *model = calloc(1, all.end), *scratch = fixture_bytes(0, all);
	struct spill *spill;
	uint64_t seed = 7, at;
	int fd;

	open_without_dir(all.end);
	spill = create();
	for (unsigned turn = 1; turn < 200; turn++) {
		struct range range = pick_range(&seed, all.end);
		struct disk_piece piece = { range, fixture_bytes(turn, range), NULL };

		if (turn % 10 == 0)
			spill_discard(spill, range);
		assert_int_equal(spill_write(spill, &piece, 1), 0);
		memcpy(model + range.start, piece.data, range_len(range));
		free(piece.data);
		piece = (struct disk_piece){ pick_range(&seed, all.end), scratch, NULL };
		assert_int_equal(spill_read(spill, &piece, 1), 0);
		assert_int_equal(memcmp(scratch, model + piece.range.start, range_len(piece.range)),
				 0);
	}
	fd = spill_locate(spill, 3, &at);
	assert_true(pread(fd, scratch + 1, MIB, at) == MIB);
	assert_int_equal(memcmp(scratch + 1, model + 3, MIB), 0);
	assert_int_equal(fixture_scan().files, 0);
	spill_destroy(spill);
	free(model);
	free(scratch);
}

/* The disk space taken by the spill file that holds the byte at @offset. */
static uint64_t occupied(struct spill *spill, uint64_t offset)
{
	struct stat st;

	assert_int_equal(fstat(spill_locate(spill, offset, &offset), &st), 0);
	return st.st_blocks * 512;
}

static void a_spill_is_charged_for_what_it_occupies(void **state)
{
	struct spill *spill;

	open_without_dir(2 * MIB);
	spill = create();
	assert_int_equal(fixture_spill(spill, 1, (struct range){ 10 * GIB + 1, 10 * GIB + 2 }), 0);
	assert_int_equal(fixture_status().used, occupied(spill, 10 * GIB));
	spill_discard(spill, (struct range){ GIB, UINT64_MAX });
	assert_int_equal(fixture_status().used, 0);

	assert_int_equal(fixture_spill(spill, 1, (struct range){ 0, 2 * MIB }), 0);
	assert_int_equal(fixture_spill(spill, 1, (struct range){ 2 * MIB, 2 * MIB + 1 }), -ENOSPC);
	assert_int_equal(fixture_spill(spill, 2, (struct range){ 5, 2 * MIB }), 0);
	spill_discard(spill, (struct range){ MIB / 2, MIB + 7 });
	assert_int_equal(fixture_status().used, 3 * MIB / 2);
	assert_in_range(occupied(spill, 0), 3 * MIB / 2, 3 * MIB / 2 + 64 * KIB);
	assert_true(fixture_spill_holds(spill, 2, (struct range){ 5, MIB / 2 }));
	assert_true(fixture_spill_holds(spill, 2, (struct range){ MIB + 7, 2 * MIB }));
	spill_destroy(spill);
	assert_int_equal(fixture_status().used, 0);
}

static void a_bad_temporary_directory_fails_only_spills(void **state)
{
	const char *tmpdir = fixture_path(fixture.root, "later");
	struct spill *spill;

	setenv("TMPDIR", tmpdir, 1);
	open_without_dir(0);
	assert_false(block_cache_enabled(fixture.disk));
	assert_false(fixture_get(fixture.disk, 1, 100));
	assert_int_equal(spill_create(fixture.disk, &spill), -EIO);
	assert_int_equal(mkdir(tmpdir, 0700), 0);
	spill = create();
	assert_int_equal(fixture_spill(spill, 1, (struct range){ 0, MIB }), 0);
	spill_destroy(spill);
}

static void a_failed_write_costs_nothing(void **state)
{
	const struct range old = { 0, MIB }, new = { MIB, 2 * MIB };
	struct spill *spill;

	fixture_open(8 * MIB);
	spill = create();
	assert_int_equal(fixture_spill(spill, 1, old), 0);
	faults.write_error = EROFS;
	assert_int_equal(fixture_spill(spill, 1, new), -EIO);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), -EROFS);
	assert_int_equal(fixture_status().used, MIB);
	assert_int_equal(fixture_scan().blocks, 0);
	assert_true(fixture_spill_holds(spill, 1, old));
	spill_destroy(spill);
}

static bool reads_as_zeros(struct spill *spill, struct range range)
{
	struct disk_piece piece = { range, fixture_bytes(1, range), NULL };
	bool zeros = !spill_read(spill, &piece, 1) && !*piece.data &&
		     !memcmp(piece.data, piece.data + 1, range_len(range) - 1);

	free(piece.data);
	return zeros;
}

/* Create and replace more spills than there are files. Each has bytes across a part boundary. */
static void share_files(void)
{
	const struct range small = { FIXTURE_PART - 1, FIXTURE_PART + 1 };
	const struct range large = { FIXTURE_PART - 5000, FIXTURE_PART + 5000 };
	struct spill *spills[3 * SPILL_FILES_MAX];

	open_without_dir(GIB);
	for (unsigned i = 0; i < ARRAY_SIZE(spills); i++) {
		spills[i] = create();
		assert_int_equal(fixture_spill(spills[i], i, large), 0);
	}
	for (unsigned i = 0; i < SPILL_FILES_MAX; i++) {
		spill_destroy(spills[i]);
		spills[i] = create();
		assert_int_equal(fixture_spill(spills[i], i, small), 0);
		assert_true(reads_as_zeros(spills[i], (struct range){ large.start, small.start }));
		assert_true(reads_as_zeros(spills[i], (struct range){ small.end, large.end }));
	}
	for (unsigned i = 0; i < ARRAY_SIZE(spills); i++) {
		assert_true(fixture_spill_holds(spills[i], i, i < SPILL_FILES_MAX ? small : large));
		spill_destroy(spills[i]);
	}
	assert_int_equal(fixture_status().used, 0);
}

static void spills_that_share_a_file_keep_apart(void **state)
{
	share_files();
}

static void spills_keep_apart_without_hole_punching(void **state)
{
	faults.no_holes = true;
	share_files();
}

static void only_the_first_spill_needs_a_descriptor(void **state)
{
	const struct range range = { 0, MIB };
	struct spill *first, *second;

	open_without_dir(GIB);
	faults.create_error = EMFILE;
	assert_int_equal(spill_create(fixture.disk, &first), -ENFILE);
	faults.create_error = 0;
	first = create();
	faults.create_error = EMFILE;
	second = create();
	assert_int_equal(fixture_spill(first, 1, range), 0);
	assert_int_equal(fixture_spill(second, 2, range), 0);
	spill_destroy(first);
	assert_int_equal(fixture_status().used, MIB);
	assert_true(fixture_spill_holds(second, 2, range));
	spill_destroy(second);
}

static void a_lost_write_fails_all_that_share_the_file_and_no_later_spill(void **state)
{
	struct spill *first, *second, *later;

	open_without_dir(GIB);
	first = create();
	faults.create_error = EMFILE;
	second = create();
	faults.write_back_error = EIO;
	assert_int_equal(spill_confirm_read(first, 0), -EIO);
	assert_int_equal(spill_confirm_read(second, 0), -EIO);
	assert_int_equal(spill_create(fixture.disk, &later), -ENFILE);
	faults.create_error = 0;
	later = create();
	assert_int_equal(spill_confirm_read(later, 0), 0);
	spill_destroy(first);
	spill_destroy(second);
	spill_destroy(later);
}

static atomic_bool stop;

static void *keep_adding_blocks(void *arg)
{
	for (unsigned i = 100; !stop; i++)
		fixture_put(fixture.disk, i, 256 * KIB);
	return NULL;
}

/*
 * With 8 MiB of space, a spill of 7.5 MiB must fit and one of 9 MiB must not, even while another
 * thread keeps adding blocks to the cache.
 */
static void expect_clean_data_to_yield(void)
{
	const struct range all = { 0, 15 * MIB / 2 };
	struct spill *spill = create();
	pthread_t reader;
	int ret = 0;

	for (unsigned i = 0; i < 40; i++)
		assert_int_equal(fixture_put(fixture.disk, i, 256 * KIB), 0);
	stop = false;
	assert_int_equal(thread_start(&reader, "reader", keep_adding_blocks, NULL), 0);
	for (uint64_t start = 0; !ret && start < all.end; start += MIB / 2)
		ret = fixture_spill(spill, 1, (struct range){ start, start + MIB / 2 });
	stop = true;
	pthread_join(reader, NULL);
	assert_int_equal(ret, 0);
	assert_true(fixture_scan().bytes + all.end <= 8 * MIB);

	assert_int_equal(fixture_spill(spill, 1, (struct range){ all.end, 9 * MIB }), -ENOSPC);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), -ENOSPC);
	assert_int_equal(fixture_spill(spill, 2, all), 0);
	assert_true(fixture_spill_holds(spill, 2, all));
	spill_destroy(spill);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), 0);
}

static void clean_data_yields_at_cache_size(void **state)
{
	fixture_open(8 * MIB);
	expect_clean_data_to_yield();
}

static void clean_data_yields_to_a_quota(void **state)
{
	struct spill *spill;

	fixture_open(GIB);
	spill = create();
	for (unsigned i = 0; i < 4; i++)
		assert_int_equal(fixture_put(fixture.disk, i, MIB), 0);
	faults.write_error = EDQUOT;
	assert_int_equal(fixture_spill(spill, 1, (struct range){ 0, MIB }), -ENOSPC);
	assert_int_equal(fixture_status().evicted_blocks, 4);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), -ENOSPC);
	assert_int_equal(fixture_status().used, 0);
	spill_destroy(spill);
}

static void clean_data_yields_on_a_full_disk(void **state)
{
	if (!fixture_mount_tmpfs(8 * MIB)) {
		clean_data_yields_to_a_quota(state);
		return;
	}
	fixture_open(GIB);
	expect_clean_data_to_yield();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(any_writes_match_a_model),
		fixture_test(a_spill_is_charged_for_what_it_occupies),
		fixture_test(a_bad_temporary_directory_fails_only_spills),
		fixture_test(a_failed_write_costs_nothing),
		fixture_test(spills_that_share_a_file_keep_apart),
		fixture_test(spills_keep_apart_without_hole_punching),
		fixture_test(only_the_first_spill_needs_a_descriptor),
		fixture_test(a_lost_write_fails_all_that_share_the_file_and_no_later_spill),
		fixture_test(clean_data_yields_at_cache_size),
		fixture_test(clean_data_yields_to_a_quota),
		fixture_test(clean_data_yields_on_a_full_disk),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
