/* Scenarios for the cache, each run with every one of its calls failing in turn (nth.h). */
#include "nth_file_model.h"

#include "cache/name_spool.h"
#include "cache_state.h"
#include "disk/upload_record.h"

#define PART NTH_PART

/*
 * Whether this is the run without a fault. Scenarios check in it that they exercise the code path
 * that they are meant to.
 */
static bool undisturbed(void)
{
	return !nth_was_reached();
}

static struct disk_status disk_now(void)
{
	struct cache_status status;

	cache_status(cache, &status);
	return status.disk;
}

static void small_file(void)
{
	do_write(0, 100);
	do_write(100, 5000); /* it outgrows its extent */
	do_read_all();
	do_sync();
	do_write(50, 10);
}

static void sequential_write(void)
{
	do_write(0, 5 * PART + 9);
	do_write(10, 10);
	assert_true(!undisturbed() || bucket.by_op[STORE_UPLOAD_PART]);
}

static void random_writes(void)
{
	do_write(3 * PART + 7, 100);
	do_write(PART - 5, 10);
	do_write(3 * PART + 500, 100);
	do_read(PART - 100, 200);
}

static void appends(void)
{
	do_append(10);
	do_sync();
	do_append(PART);
}

static void truncations(void)
{
	do_write(PART, 2 * PART);
	do_truncate(2 * PART + 9); /* through a part that has been sent */
	do_truncate(3 * PART + 9);
	do_zero(5, 50);
	do_read_all();
	do_sync();
	do_truncate(0);
	do_write(0, 9);
}

static void spill(void)
{
	for (uint64_t part = 0; part < 3; part++)
		do_write(part * PART + 1, PART - 1);
	do_write(2 * PART + 9, 9);
	do_read_all();
	do_truncate(2 * PART + 5000);
	assert_true(!undisturbed() || disk_now().spill_read_bytes);
}

static void mapping(void)
{
	for (uint64_t part = 0; part < 3; part++)
		do_write_by(part * PART + 1, PART - 1, true);
}

static void read_back_sent_parts(void)
{
	do_write(0, 5 * PART);
	do_read_all();
	do_write(PART + 1, 10);
	assert_true(!undisturbed() || disk_now().spill_write_bytes);
}

static void early_commit(void)
{
	unsigned before = bucket.generation;

	for (uint64_t off = 0; off < 6 * PART; off += PART) {
		do_write(off, PART);
		/* Have the parts end in order, or an early one might not be dropped. */
		wait_until(!cache->parts_in_flight);
	}
	do_write(PART + 1, 10);
	assert_true(!undisturbed() || bucket.generation > before);
}

static void single_put(void)
{
	bucket.token_limits[STORE_PUT] = STORE_TOKEN_MAX;
	do_write(0, 3 * PART);
	do_sync();
	assert_true(!undisturbed() || !bucket.by_op[STORE_UPLOAD_START]);
}

static void disk_cache(void)
{
	uint64_t gets = bucket.by_op[STORE_GET];

	do_warm();
	do_read_all();
	assert_true(!undisturbed() || bucket.by_op[STORE_GET] <= gets + 1);
}

static void remove_while_open(void)
{
	do_write(PART + 9, 9);
	do_remove();
	do_read_all();
	do_write(9, 9);
}

static void rename_and_read(void)
{
	do_rename();
	do_read_all();
}

static void rename_unsaved(void)
{
	do_write(9, 9);
	do_rename();
	do_write(99, 9);
}

static void rename_while_uploading(void)
{
	do_write(0, 2 * PART + 9);
	do_rename();
}

static void change_meta_while_uploading(void)
{
	do_write(0, 2 * PART + 9);
	do_change_meta();
}

static void race(void)
{
	do_write(PART + 99, 9);
	do_write(0, 9);
	lose_race();
}

static void race_with_spill(void)
{
	do_write(1, PART - 1);
	do_write(PART + 1, PART - 1);
	lose_race();
}

static void abandon_upload(void)
{
	do_write(0, 2 * PART);
	do_truncate(0);
	do_write(PART, PART);
}

/* There are two open uploads. Only the one that a crashed mount recorded may be aborted. */
static void run_leftovers(const struct nth_scenario *nth)
{
	struct store_req starts[] = { { .op = STORE_UPLOAD_START, .key = "ours" },
				      { .op = STORE_UPLOAD_START, .key = "theirs" } };

	store_call_all(&bucket.store, starts, ARRAY_SIZE(starts));
	upload_record_release(cache->disk,
			      upload_record_add(cache->disk, "ours", starts->reply.upload_id),
			      false);
	nth_begin();
	for (int mount = 0; mount < 2; mount++) {
		cache_abort_leftovers(cache);
		wait_until(!cache->aborts);
		assert_true(nth_injected() || memstore_open_uploads(&bucket) == 1);
		nth_recover();
	}
	assert_string_equal(bucket.uploads->key, "theirs");
	assert_null(bucket.uploads->next);
	memstore_empty(&bucket);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		store_req_fini(&starts[i]);
}

static void run_start(const struct nth_scenario *nth)
{
	struct cache_config config = nth_cache_config();
	struct err err;
	int ret;

	cache_destroy(cache);
	config.disk.no_uring = false;
	nth_begin();
	ret = cache_create(&config, &cache, &err);
	nth_end();
	if (ret) {
		assert_true(nth_injected() && *err.msg);
		assert_int_equal(cache_create(&config, &cache, &err), 0);
	}
}

static void run_spool(const struct nth_scenario *nth)
{
	char text[NAME_SPOOL_STRING_MAX] = "", read[NAME_SPOOL_STRING_MAX];
	struct name_spool spool = { .cache = cache };
	unsigned added = 0;
	uint64_t at = 0;

	nth_begin();
	for (; added < 140; added++) {
		if (nth_check(name_spool_add(&spool, memset(text, 1 + added, sizeof(text) - 1))))
			break;
		nth_check(name_spool_spill(&spool, false));
	}
	nth_recover();
	for (unsigned i = 0; i < added; i++) {
		assert_int_equal(name_spool_read(&spool, &at, read), 0);
		assert_string_equal(read, memset(text, 1 + i, sizeof(text) - 1));
	}
	assert_int_equal(name_spool_read(&spool, &at, read), -ENOENT);
	name_spool_clear(&spool);
}

#define BOTH (FILE_READ | FILE_WRITE)
#define ROOMY (31 * PART)

static const struct file_scenario scenarios[] = {
	{ .nth = { "start", run_start, .cache_dir = true } },
	{ { "leftovers", run_leftovers, .cache_dir = true } },
	{ { "spool", run_spool } },
	{ { "small_file", run_file }, small_file, 0, BOTH },
	{ { "sequential_write", run_file }, sequential_write, 0, FILE_WRITE },
	{ { "single_put", run_file, .mem = ROOMY }, single_put, 0, FILE_WRITE },
	{ { "random_writes", run_file, .mem = ROOMY }, random_writes, 5 * PART, BOTH },
	{ { "random_writes_without_copies", run_file }, random_writes, 5 * PART, BOTH, true },
	{ { "append", run_file, .mem = ROOMY }, appends, 2 * PART + 9, FILE_WRITE },
	{ { "truncations", run_file, .mem = ROOMY }, truncations, 4 * PART, BOTH },
	{ { "spill", run_file }, spill, 0, BOTH },
	{ { "mapping", run_file }, mapping, 0, BOTH },
	{ { "read_back_sent_parts", run_file }, read_back_sent_parts, 0, BOTH },
	{ { "early_commit", run_file }, early_commit, 0, FILE_WRITE },
	{ { "read_ahead", run_file, MIB, 8 * MIB }, do_read_all, 4 * MIB + 9, FILE_READ },
	{ { "disk_cache", run_file, MIB, .cache_dir = true }, do_read_all, PART, FILE_READ },
	{ { "warm", run_file, 2 * MIB, .cache_dir = true }, disk_cache, MIB + 9, FILE_READ },
	{ { "remove_while_open", run_file }, remove_while_open, 3 * PART, BOTH },
	{ { "rename", run_file }, rename_and_read, PART, FILE_READ },
	{ { "rename_by_parts", run_file }, rename_and_read, 2 * PART + 9, FILE_READ },
	{ { "rename_without_copies", run_file }, rename_and_read, PART + 9, FILE_READ, true },
	{ { "rename_unsaved", run_file }, rename_unsaved, PART, BOTH },
	{ { "rename_unstored", run_file }, rename_unsaved, 0, BOTH },
	{ { "rename_while_uploading", run_file }, rename_while_uploading, 0, FILE_WRITE },
	{ { "change_meta", run_file }, do_change_meta, PART, FILE_READ },
	{ { "change_meta_by_parts", run_file }, do_change_meta, 2 * PART + 9, FILE_READ },
	{ { "change_meta_while_uploading", run_file }, change_meta_while_uploading, 9, FILE_WRITE },
	{ { "race", run_file }, race, PART + 9, FILE_WRITE },
	{ { "race_with_spill", run_file, .cache_dir = true }, race_with_spill, 0, BOTH },
	{ { "recorded_upload", run_file, .cache_dir = true }, abandon_upload, 0, FILE_WRITE },
};

int main(int argc, char **argv)
{
	return nth_main(argc, argv, &scenarios->nth, ARRAY_SIZE(scenarios), sizeof(*scenarios));
}
