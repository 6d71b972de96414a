/* The cache, with the Nth call failing. */
#include "nth_file_model.h"

#include "cache/name_spool.h"
#include "disk/upload_record.h"
#include "memory/budget.h"

#define PART NTH_PART

/* In the run that has no fault, a scenario must take the path that it is there for. */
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
	put(0, 100);
	put(100, 5000); /* it outgrows its extent */
	get_all();
	save();
	put(50, 10);
}

static void stream(void)
{
	put(0, 5 * PART + 9);
	put(10, 10);
	assert_true(!undisturbed() || bucket.by_op[STORE_UPLOAD_PART]);
}

static void random_writes(void)
{
	put(3 * PART + 7, 100);
	put(PART - 5, 10);
	put(3 * PART + 500, 100);
	get(PART - 100, 200);
}

static void appends(void)
{
	append(10);
	save();
	append(PART);
}

static void truncations(void)
{
	put(PART, 2 * PART);
	cut(2 * PART + 9); /* through a part that has been sent */
	cut(3 * PART + 9);
	zero(5, 50);
	get_all();
	save();
	cut(0);
	put(0, 9);
}

static void spill(void)
{
	for (uint64_t part = 0; part < 3; part++)
		put(part * PART + 1, PART - 1);
	put(2 * PART + 9, 9);
	get_all();
	cut(2 * PART + 5000);
	assert_true(!undisturbed() || disk_now().spill_read_bytes);
}

static void mapping(void)
{
	for (uint64_t part = 0; part < 3; part++)
		write_by(part * PART + 1, PART - 1, true);
}

static void read_back_sent_parts(void)
{
	put(0, 5 * PART);
	get_all();
	put(PART + 1, 10);
	assert_true(!undisturbed() || disk_now().spill_write_bytes);
}

static void early_commit(void)
{
	unsigned before = bucket.generation;

	for (uint64_t off = 0; off < 6 * PART; off += PART) {
		put(off, PART);
		wait_until(!cache->parts_in_flight); /* a part that ends last is not dropped */
	}
	put(PART + 1, 10);
	assert_true(!undisturbed() || bucket.generation > before);
}

static void single_put(void)
{
	bucket.token_limits[STORE_PUT] = STORE_TOKEN_MAX;
	put(0, 3 * PART);
	save();
	assert_true(!undisturbed() || !bucket.by_op[STORE_UPLOAD_START]);
}

static void disk_cache(void)
{
	uint64_t gets = bucket.by_op[STORE_GET];

	warm();
	get_all();
	assert_true(!undisturbed() || bucket.by_op[STORE_GET] <= gets + 1);
}

static void remove_while_open(void)
{
	put(PART + 9, 9);
	remove_file();
	get_all();
	put(9, 9);
}

static void rename_and_read(void)
{
	rename_file();
	get_all();
}

static void rename_unsaved(void)
{
	put(9, 9);
	rename_file();
	put(99, 9);
}

static void rename_while_uploading(void)
{
	put(0, 2 * PART + 9);
	rename_file();
}

static void label_while_uploading(void)
{
	put(0, 2 * PART + 9);
	relabel();
}

static void race(void)
{
	put(PART + 99, 9);
	put(0, 9);
	lose_race();
}

static void race_with_spill(void)
{
	put(1, PART - 1);
	put(PART + 1, PART - 1);
	lose_race();
}

static void abandon_upload(void)
{
	put(0, 2 * PART);
	cut(0);
	put(PART, PART);
}

/* Of two uploads, a crashed mount has recorded one. */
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
		assert_true(nth_struck() || memstore_open_uploads(&bucket) == 1);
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
		assert_true(nth_struck() && *err.msg);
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

static const struct scenario scenarios[] = {
	{ .nth = { "start", run_start, .cache_dir = true } },
	{ { "leftovers", run_leftovers, .cache_dir = true } },
	{ { "spool", run_spool } },
	{ { "small_file", run_file }, small_file, 0, BOTH },
	{ { "stream", run_file }, stream, 0, FILE_WRITE },
	{ { "single_put", run_file, .mem = ROOMY }, single_put, 0, FILE_WRITE },
	{ { "random_writes", run_file, .mem = ROOMY }, random_writes, 5 * PART, BOTH },
	{ { "random_writes_without_copies", run_file }, random_writes, 5 * PART, BOTH, true },
	{ { "append", run_file, .mem = ROOMY }, appends, 2 * PART + 9, FILE_WRITE },
	{ { "truncations", run_file, .mem = ROOMY }, truncations, 4 * PART, BOTH },
	{ { "spill", run_file }, spill, 0, BOTH },
	{ { "mapping", run_file }, mapping, 0, BOTH },
	{ { "read_back_sent_parts", run_file }, read_back_sent_parts, 0, BOTH },
	{ { "early_commit", run_file }, early_commit, 0, FILE_WRITE },
	{ { "read_ahead", run_file, MIB, 8 * MIB }, get_all, 4 * MIB + 9, FILE_READ },
	{ { "disk_cache", run_file, MIB, .cache_dir = true }, get_all, PART, FILE_READ },
	{ { "warm", run_file, 2 * MIB, .cache_dir = true }, disk_cache, MIB + 9, FILE_READ },
	{ { "remove_while_open", run_file }, remove_while_open, 3 * PART, BOTH },
	{ { "rename", run_file }, rename_and_read, PART, FILE_READ },
	{ { "rename_by_parts", run_file }, rename_and_read, 2 * PART + 9, FILE_READ },
	{ { "rename_without_copies", run_file }, rename_and_read, PART + 9, FILE_READ, true },
	{ { "rename_unsaved", run_file }, rename_unsaved, PART, BOTH },
	{ { "rename_unstored", run_file }, rename_unsaved, 0, BOTH },
	{ { "rename_while_uploading", run_file }, rename_while_uploading, 0, FILE_WRITE },
	{ { "label", run_file }, relabel, PART, FILE_READ },
	{ { "label_by_parts", run_file }, relabel, 2 * PART + 9, FILE_READ },
	{ { "label_while_uploading", run_file }, label_while_uploading, 9, FILE_WRITE },
	{ { "race", run_file }, race, PART + 9, FILE_WRITE },
	{ { "race_with_spill", run_file, .cache_dir = true }, race_with_spill, 0, BOTH },
	{ { "recorded_upload", run_file, .cache_dir = true }, abandon_upload, 0, FILE_WRITE },
};

int main(int argc, char **argv)
{
	return nth_main(argc, argv, &scenarios->nth, ARRAY_SIZE(scenarios), sizeof(*scenarios));
}
