/*
 * File operations, compared with a plain array as the model, using the smallest pool and an
 * in-memory store.
 */
#include "unit.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/file.h"
#include "cache/kept.h"
#include "cache/name_spool.h"
#include "cache_state.h"
#include "memstore.h"
#include "upload/abort.h"

#define PART (5 * MIB)
#define MAX_SIZE (12 * PART)

static struct memstore mem;
static struct cache *cache;
static struct file *file;
static struct file_handle *handle;
static char *random_data, *model;
static uint64_t model_size;
static char scratch[256]; /* the TMPDIR of all the tests */

static struct disk_status disk_now(void)
{
	struct cache_status status;

	cache_status(cache, &status);
	return status.disk;
}

static int create_cache(uint64_t disk_size)
{
	struct cache_config config = {
		.store = &mem.store,
		.fabric = fabric_http(),
		.mem = cache_min_mem(PART),
		.part_size = PART,
		.timeout = SEC,
		.disk = { .size = disk_size, .origin = "test" },
		.store_times = true,
	};
	struct err err;

	if (cache)
		cache_destroy(cache);
	return cache_create(&config, &cache, &err);
}

static void open_file(unsigned access)
{
	struct memstore_object *stored = memstore_find(&mem, "key");

	assert_int_equal(file_create(cache, "key", stored ? &stored->object : NULL, &file), 0);
	assert_int_equal(file_open(file, access, &handle), 0);
}

/* Remove the files of any kept changes. Return: the disk space that they took. */
static uint64_t remove_unsaved(void)
{
	char pattern[sizeof(scratch) + 8];
	uint64_t bytes = 0;
	struct stat st;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/*/*", scratch);
	if (glob(pattern, 0, NULL, &found))
		return 0;
	for (char **path = found.gl_pathv; *path; path++) {
		assert_int_equal(stat(*path, &st), 0);
		bytes += st.st_blocks * 512;
		unlink(*path);
		*strrchr(*path, '/') = '\0';
		rmdir(*path);
	}
	globfree(&found);
	return bytes;
}

/* An upload may stay open only for a kept change that has parts in it. */
static int end_kept_upload(void *context, const char *path, const struct kept *kept, int error)
{
	if (!kept_bytes(kept, KEPT_UPLOADED))
		return 0;
	assert_int_equal(memstore_open_uploads(&mem), 1);
	abort_upload(cache, kept->key, kept->upload_id, NO_UPLOAD_RECORD);
	return 0;
}

static int close_file(void)
{
	int ret = file_close(handle);
	struct cache_status status;

	file_destroy(file);
	assert_int_equal(kept_scan_ours(cache, end_kept_upload, NULL), 0);
	cache_status(cache, &status);
	assert_int_equal(status.dirty_bytes, 0);
	assert_int_equal(status.pool_used_bytes, 0);
	assert_int_equal(status.disk.used, remove_unsaved());
	assert_int_equal(cache->dirty_memory + cache->dirty_ranges + cache->sent_bytes_on_disk, 0);
	assert_int_equal(memstore_open_uploads(&mem), 0);
	return ret;
}

static void seed_store(size_t size)
{
	memstore_put(&mem, "key", random_data + 7, size);
	memcpy(model, random_data + 7, size);
	model_size = size;
}

static void resize_model(uint64_t size)
{
	if (size > model_size)
		memset(model + model_size, 0, size - model_size);
	model_size = size;
}

/* Write to the file, and to the model whatever the file accepts. Return: 0, or the file's error. */
static int write_both(uint64_t off, size_t len)
{
	static size_t shift;

	shift = (shift + 4099) % MIB;
	for (uint64_t end = off + len; off < end;) {
		ssize_t done =
			file_write(handle, off, random_data + off + shift, MIN(end - off, MIB));

		if (done < 0)
			return done;
		resize_model(MAX(model_size, off + done));
		memcpy(model + off, random_data + off + shift, done);
		off += done;
	}
	return 0;
}

static int read_and_compare(uint64_t off, size_t len)
{
	uint64_t end = MAX(MIN(off + len, model_size), off);
	struct file_view view;
	int ret = file_read(handle, off, len, &view);

	for (unsigned i = 0; i < view.count; off += view.pieces[i++].iov_len)
		assert_true(memcmp(view.pieces[i].iov_base, model + off, view.pieces[i].iov_len) ==
			    0);
	assert_true(ret || off == end);
	file_view_release(&view);
	return ret;
}

static void expect_stored(void)
{
	struct memstore_object *stored = memstore_find(&mem, "key");

	assert_non_null(stored);
	assert_int_equal(stored->data.len, model_size);
	assert_true(memcmp(strbuf_str(&stored->data), model, model_size) == 0);
}

static int random_step(uint64_t *seed)
{
	uint64_t off = pick(seed, 3) ? pick(seed, MAX_SIZE) : pick(seed, 12) * PART;
	uint64_t len = 1 + pick(seed, pick(seed, 2) ? 4 * PART : 9000);
	int ret;

	switch (pick(seed, 12)) {
	case 0:
		ret = file_truncate(handle, off);
		if (!ret)
			resize_model(off);
		break;
	case 1:
		ret = file_sync(handle);
		expect_stored();
		break;
	case 2:
		ret = close_file();
		expect_stored();
		open_file(FILE_READ | FILE_WRITE);
		break;
	case 3:
		ret = file_zero(handle, off, len = MIN(len, 9000));
		if (!ret && off < model_size)
			memset(model + off, 0, MIN(len, model_size - off));
		break;
	case 4 ... 6:
		ret = read_and_compare(off, MIN(len, MIB));
		break;
	default:
		off = pick(seed, 2) ? off : model_size;
		ret = write_both(off, MIN(len, MAX_SIZE - off));
	}
	return ret;
}

static void any_sequence_matches_the_model(void **state)
{
	uint64_t seed = 0x5eed;

	open_file(FILE_READ | FILE_WRITE);
	for (int step = 0; step < 400; step++) {
		mem.cannot_copy = step >= 300;
		assert_int_equal(random_step(&seed), 0);
	}
	assert_int_equal(close_file(), 0);
	expect_stored();
	assert_true(disk_now().spill_read_bytes && mem.by_op[STORE_UPLOAD_COPY]);
}

static void a_full_disk_refuses_a_write_and_corrupts_nothing(void **state)
{
	int ret = 0;

	assert_int_equal(create_cache(4 * MIB), 0);
	open_file(FILE_READ | FILE_WRITE);
	for (uint64_t off = 1; off < MAX_SIZE && !ret; off += PART)
		ret = write_both(off, PART - 1);
	assert_int_equal(ret, -ENOSPC);
	for (uint64_t off = 0; off < model_size; off += MIB)
		assert_int_equal(read_and_compare(off, MIB), 0);
	assert_int_equal(file_sync(handle), 0);
	expect_stored();

	/* A sequential write needs no disk space. */
	assert_int_equal(write_both(0, MAX_SIZE) | close_file(), 0);
	expect_stored();
}

static void a_part_too_large_for_the_pool_goes_by_way_of_the_disk(void **state)
{
	cache->block_size = 4 * MIB; /* as if the grid had reached its larger parts */
	mem.cannot_copy = true;
	seed_store(2 * PART);
	open_file(FILE_WRITE);
	assert_int_equal(write_both(PART + 9, 9) | write_both(3 * PART - 1, 2 * PART + 2), 0);
	assert_int_equal(close_file(), 0);
	expect_stored();
	assert_int_equal(mem.parts_from_files, 5);
}

/* Uploading the first part to make room must not disturb the fetch that is filling the third. */
static void a_gap_is_filled_while_memory_and_disk_are_full(void **state)
{
	const uint64_t others_memory = 12 * MIB, others_ranges = 1 << 18;

	assert_int_equal(create_cache(64 * KIB), 0);
	seed_store(4 * PART);
	open_file(FILE_WRITE);
	assert_int_equal(write_both(0, PART), 0); /* full, but held back like any first part */
	assert_int_equal(write_both(2 * PART, 1), 0);

	/* With so many dirty ranges in the mount, a write fills the gap to its neighbour. */
	cache->dirty_memory += others_memory;
	cache->dirty_ranges += others_ranges;
	assert_int_equal(write_both(2 * PART + 3 * MIB, 1), 0);
	assert_int_equal(mem.by_op[STORE_UPLOAD_START], 1);
	cache->dirty_memory -= others_memory;
	cache->dirty_ranges -= others_ranges;

	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void a_commit_without_space_fails_and_does_not_hang(void **state)
{
	assert_int_equal(create_cache(4 * MIB), 0);
	cache->block_size = 4 * MIB;
	seed_store(2 * PART);
	open_file(FILE_WRITE);
	assert_int_equal(write_both(PART + 9, 9), 0);
	assert_int_equal(close_file(), -ENOSPC);
	assert_int_equal(mem.generation, 1);
}

static void a_mapping_that_fills_the_disk_loses_nothing(void **state)
{
	assert_int_equal(create_cache(4 * MIB), 0);
	seed_store(MAX_SIZE);
	open_file(FILE_READ | FILE_WRITE);
	for (uint64_t off = 1; off < 5 * PART; off += PART) {
		assert_int_equal(file_write_back(handle, off, random_data, PART - 1), 0);
		memcpy(model + off, random_data, PART - 1);
	}
	assert_true(mem.generation > 1);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void a_deleted_file_keeps_what_it_had_sent(void **state)
{
	assert_int_equal(create_cache(4 * PART), 0);
	open_file(FILE_READ | FILE_WRITE);
	assert_int_equal(write_both(0, 3 * PART) | file_remove(file), 0);
	assert_int_equal(write_both(3 * PART, 9 * PART), -ENOSPC);
	for (uint64_t off = 0; off < model_size; off += MIB)
		assert_int_equal(read_and_compare(off, MIB), 0);
	assert_int_equal(close_file(), 0);
}

static void a_sent_part_that_is_still_here_needs_no_early_commit(void **state)
{
	open_file(FILE_WRITE);
	assert_int_equal(write_both(0, 2 * PART + 10), 0);
	assert_int_equal(write_both(PART + 1, 1), 0);
	assert_int_equal(mem.generation, 0);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void the_store_copies_what_has_not_changed(void **state)
{
	seed_store(10 * PART + 1);
	open_file(FILE_WRITE);
	assert_int_equal(write_both(4 * PART + 9, 9) | write_both(model_size, 9) | close_file(), 0);
	expect_stored();
	assert_int_equal(mem.by_op[STORE_UPLOAD_COPY], 9);
	assert_int_equal(mem.by_op[STORE_UPLOAD_PART], 2);
}

static void a_reader_finds_sent_parts_on_disk(void **state)
{
	open_file(FILE_READ | FILE_WRITE);
	assert_int_equal(write_both(0, MAX_SIZE) | write_both(PART + 1, 10), 0);
	for (uint64_t off = 0; off < MAX_SIZE; off += MIB)
		assert_int_equal(read_and_compare(off, MIB), 0);
	assert_int_equal(mem.generation, 0);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void a_sequential_write_larger_than_the_pool_is_sent_once(void **state)
{
	open_file(FILE_WRITE);
	assert_int_equal(write_both(0, MAX_SIZE - 1), 0);
	assert_int_equal(write_both(100, 44), 0); /* a header, patched at the end */
	assert_int_equal(mem.generation, 0);
	assert_int_equal(close_file(), 0);
	expect_stored();
	assert_int_equal(mem.by_op[STORE_UPLOAD_PART], 12);
	assert_int_equal(mem.by_op[STORE_GET] + disk_now().spill_write_bytes, 0);
}

static void without_rdma_parts_a_file_that_fits_an_extent_is_one_put(void **state)
{
	mem.token_limits[STORE_PUT] = STORE_TOKEN_MAX;
	seed_store(4 * MIB);
	open_file(FILE_WRITE);
	assert_int_equal(write_both(PART - 9, 99) | write_both(8 * MIB - 1, 1) | file_sync(handle),
			 0);
	expect_stored();
	assert_int_equal(mem.by_op[STORE_PUT], 1);
	assert_int_equal(mem.by_op[STORE_UPLOAD_START], 0);

	assert_int_equal(write_both(0, 8 * MIB + 1) | close_file(), 0);
	expect_stored();
	assert_int_equal(mem.by_op[STORE_UPLOAD_PART], 2);
}

static void needing_a_dropped_part_commits_early(void **state)
{
	open_file(FILE_WRITE);
	assert_int_equal(write_both(0, MAX_SIZE), 0);
	assert_int_equal(write_both(PART + 1, 10), 0);
	assert_int_equal(mem.generation, 1);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void very_many_small_writes_keep_the_rest(void **state)
{
	seed_store(2 * PART);
	open_file(FILE_READ | FILE_WRITE);
	for (uint64_t off = 0; off < 2 * PART + 5000; off += 97)
		assert_int_equal(write_both(off, 1), 0);
	assert_in_range(cache->dirty_ranges, 1, (1 << 16) + 2);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static unsigned requests, fail_at;

static enum memstore_fault lose_one(void)
{
	return __atomic_add_fetch(&requests, 1, __ATOMIC_SEQ_CST) == fail_at ? MEMSTORE_LOSE_REQUEST
									     : MEMSTORE_NO_FAULT;
}

static void a_failure_is_reported_and_leaves_the_old_object(void **state)
{
	bool fired = true;

	mem.fault = lose_one;
	for (unsigned nth = 1; fired; nth++) {
		unsigned before;
		int ret;

		seed_store(PART + MIB);
		before = mem.generation;
		fail_at = requests + nth;
		open_file(FILE_WRITE);
		ret = write_both(PART + 5, 2 * PART);
		if (!ret)
			ret = file_flush(handle, FILE_FLUSH_ALL);
		if (ret) {
			assert_int_equal(ret, -EIO);
			assert_int_equal(file_write(handle, 0, "x", 1), -EIO);
			assert_int_equal(file_sync(handle), -EIO);
			assert_int_equal(mem.generation, before);
		} else {
			expect_stored();
		}
		assert_int_equal(close_file(), ret);
		fired = requests >= fail_at;
	}
}

static void a_replaced_object_is_never_mixed_in(void **state)
{
	seed_store(4 * PART);
	open_file(FILE_READ | FILE_WRITE);
	assert_int_equal(read_and_compare(0, 4096), 0);
	memstore_put(&mem, "key", random_data, 4 * PART);
	assert_int_equal(read_and_compare(3 * PART, 4096), -ESTALE);
	assert_int_equal(read_and_compare(0, 4096), 0);
	assert_int_equal(write_both(0, 1), 0);
	assert_int_equal(close_file(), -ESTALE);
	assert_int_equal(mem.generation, 2);
}

static void a_write_past_the_grid_is_refused_at_once(void **state)
{
	open_file(FILE_WRITE);
	assert_int_equal(write_both(0, 10), 0);
	assert_int_equal(file_write(handle, grid_limit(cache->grid), "x", 1), -EFBIG);
	assert_int_equal(file_truncate(handle, 2 * TIB), -EFBIG);
	assert_int_equal(close_file(), 0);
	expect_stored();
}

static void a_spool_that_fills_the_disk_keeps_its_newest_strings(void **state)
{
	char text[NAME_SPOOL_STRING_MAX], read[NAME_SPOOL_STRING_MAX];
	uint64_t at = 0, inside = 1, first = 0;
	struct name_spool spool = { 0 };

	assert_int_equal(create_cache(4 * PART), 0);
	spool.cache = cache;
	for (int number = 0, full = 0; !full; number++) {
		snprintf(text, sizeof(text), "%1000d", number);
		assert_int_equal(name_spool_add(&spool, text) | name_spool_read(&spool, &at, read),
				 0);
		assert_string_equal(read, text);
		full = name_spool_spill(&spool, false);
	}
	assert_int_equal(name_spool_read(&spool, &at, read), -ENOENT);
	assert_int_equal(name_spool_read(&spool, &inside, read), -EINVAL);
	assert_int_equal(name_spool_read(&spool, &first, read), 0);
	assert_string_equal(read + 998, " 0");

	assert_int_equal(name_spool_spill(&spool, true), -ENOSPC);
	assert_int_equal(name_spool_read(&spool, &first, read), -ENOSPC);
	assert_int_equal(name_spool_add(&spool, "last") | name_spool_read(&spool, &at, read), 0);
	assert_string_equal(read, "last");
	name_spool_clear(&spool);
	assert_int_equal(disk_now().used, 0);
}

static int set_up(void **state)
{
	memstore_init(&mem);
	model_size = 0;
	cache = NULL;
	return create_cache(GIB);
}

static int tear_down(void **state)
{
	cache_destroy(cache);
	memstore_fini(&mem);
	return 0;
}

int main(void)
{
#define FILE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		FILE_TEST(any_sequence_matches_the_model),
		FILE_TEST(a_full_disk_refuses_a_write_and_corrupts_nothing),
		FILE_TEST(a_part_too_large_for_the_pool_goes_by_way_of_the_disk),
		FILE_TEST(a_gap_is_filled_while_memory_and_disk_are_full),
		FILE_TEST(a_commit_without_space_fails_and_does_not_hang),
		FILE_TEST(a_mapping_that_fills_the_disk_loses_nothing),
		FILE_TEST(a_deleted_file_keeps_what_it_had_sent),
		FILE_TEST(a_sent_part_that_is_still_here_needs_no_early_commit),
		FILE_TEST(the_store_copies_what_has_not_changed),
		FILE_TEST(a_reader_finds_sent_parts_on_disk),
		FILE_TEST(a_sequential_write_larger_than_the_pool_is_sent_once),
		FILE_TEST(without_rdma_parts_a_file_that_fits_an_extent_is_one_put),
		FILE_TEST(needing_a_dropped_part_commits_early),
		FILE_TEST(very_many_small_writes_keep_the_rest),
		FILE_TEST(a_failure_is_reported_and_leaves_the_old_object),
		FILE_TEST(a_replaced_object_is_never_mixed_in),
		FILE_TEST(a_write_past_the_grid_is_refused_at_once),
		FILE_TEST(a_spool_that_fills_the_disk_keeps_its_newest_strings),
	};
	static uint64_t random_words[(MAX_SIZE + MIB) / sizeof(uint64_t)];
	static char model_bytes[MAX_SIZE];
	uint64_t seed = 1;
	int failed;

	for (size_t i = 0; i < ARRAY_SIZE(random_words); i++)
		random_words[i] = pick(&seed, UINT64_MAX);
	random_data = (char *)random_words;
	model = model_bytes;
	log_init("test", LOG_LEVEL_ERROR);
	snprintf(scratch, sizeof(scratch), "%s/s3rdmafs-file.XXXXXX",
		 disk_base_dir(&(struct disk_config){ 0 }));
	if (!mkdtemp(scratch) || setenv("TMPDIR", scratch, 1))
		return EXIT_FAILURE;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return rmdir(scratch) ? EXIT_FAILURE : failed;
}
