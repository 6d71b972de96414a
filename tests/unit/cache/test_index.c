/* The index, between a test and a store in memory. */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/log.h"
#include "disk/spill.h"
#include "index/index.h"
#include "memstore.h"

#define COLOUR STORE_USER_META "colour"
#define CACHE_SIZE (32 * MIB)

enum {
	LATE_REPLIES = 4,
	BULKY_FILES = 5500 /* with their long metadata, they overflow the database's memory */
};

struct test_mount {
	struct disk *disk;
	struct index *index;
	struct store *store;
};

/* A request whose reply is held back, and arrives after those of later requests. */
struct late_request {
	struct store_req req;
	char key[32];
	struct store_req *held;
	void (*held_done)(struct store_req *req);
	atomic_bool ended;
};

static char root[PATH_MAX];
static struct memstore mem;
static struct test_mount one;
static _Thread_local struct late_request *hold_for;
static _Atomic enum memstore_fault next_fault;

static void do_nothing(struct store_req *req)
{
}

static void submit_or_hold(struct store *store, struct store_req *req)
{
	if (hold_for) {
		hold_for->held = req;
		hold_for->held_done = req->done;
		req->done = do_nothing;
	}
	mem.store.submit(&mem.store, req);
}

static enum memstore_fault take_fault(void)
{
	return atomic_exchange(&next_fault, MEMSTORE_NO_FAULT);
}

static struct test_mount start_mount(const char *cache_dir, const char *origin)
{
	static struct store inner = { .submit = submit_or_hold };
	struct disk_config config = { .dir = cache_dir,
				      .size = CACHE_SIZE,
				      .origin = origin,
				      .no_uring = true,
				      .part_size = 8 * MIB };
	struct test_mount mount;
	struct err err;

	assert_int_equal(disk_open(&config, NULL, &mount.disk, &err), 0);
	assert_int_equal(index_create(&inner, mount.disk, &mount.index), 0);
	mount.store = index_store(mount.index);
	return mount;
}

static void stop_mount(struct test_mount mount)
{
	index_destroy(mount.index);
	disk_close(mount.disk);
}

static void remount(const char *cache_dir)
{
	stop_mount(one);
	one = start_mount(cache_dir, "origin");
	memset(mem.by_op, 0, sizeof(mem.by_op));
}

static int setup(void **state)
{
	snprintf(root, sizeof(root), "%s/index-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(root));
	memstore_init(&mem);
	mem.fault = take_fault;
	one = start_mount(root, "origin");
	return 0;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *at)
{
	return remove(path);
}

static int teardown(void **state)
{
	stop_mount(one);
	memstore_fini(&mem);
	return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static struct memstore_object *put(const char *key, const char *colour)
{
	struct memstore_object *object = memstore_put(&mem, key, "x", 1);

	fields_add(&object->meta, COLOUR, colour);
	return object;
}

static const char *key_of(unsigned number)
{
	static char key[32];

	snprintf(key, sizeof(key), "dir/%05u", number);
	return key;
}

static void put_many(unsigned count, size_t meta_size)
{
	char colour[STORE_USER_META_MAX];

	while (count--) { /* backwards, which is faster for the store */
		snprintf(colour, sizeof(colour), "%*u", (int)meta_size, count);
		put(key_of(count), colour);
	}
}

/* Check that a HEAD that may be cached gives what the store holds. */
static void check_head(struct store *store, const char *key)
{
	struct store_req req = { .op = STORE_HEAD, .key = key, .may_be_cached = true };
	const struct memstore_object *truth = memstore_find(&mem, key);

	assert_int_equal(store_call(store, &req), truth ? 0 : -ENOENT);
	if (truth) {
		assert_string_equal(req.reply.object.etag, truth->object.etag);
		assert_int_equal(req.reply.object.size, truth->object.size);
		assert_int_equal(req.reply.object.mtime, truth->object.mtime);
		assert_true(fields_equal(&req.reply.meta, &truth->meta));
	}
	store_req_fini(&req);
}

static void check_heads(struct store *store, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		check_head(store, key_of(i * 7919 % count));
}

static char *listing_text(struct store *store, struct store_req req)
{
	struct strbuf text = { 0 };

	strbuf_puts(&text, "listing:");
	for (store_call(store, &req);; store_next_page(store, &req)) {
		assert_int_equal(req.reply.result, 0);
		for (size_t i = 0; i < req.reply.page.count; i++)
			strbuf_printf(&text, " %s=%s", req.reply.page.entries[i].name,
				      req.reply.page.entries[i].object.etag);
		if (!req.reply.page.next)
			break;
	}
	store_req_fini(&req);
	return text.data;
}

/* Check a listing likewise. Only the index's requests are counted. */
static void check_list(const char *dir, const char *start_after, unsigned max_keys)
{
	struct store_req req = { .op = STORE_LIST,
				 .key = dir,
				 .start_after = start_after,
				 .max_keys = max_keys,
				 .with_meta = true,
				 .may_be_cached = true };
	char *got = listing_text(one.store, req);
	unsigned lists = mem.by_op[STORE_LIST];
	char *truth = listing_text(&mem.store, req);

	mem.by_op[STORE_LIST] = lists;
	assert_string_equal(got, truth);
	free(got);
	free(truth);
}

static int call(struct store_req req)
{
	int ret = store_call(one.store, &req);

	store_req_fini(&req);
	return ret;
}

static void late_request_ended(struct store_req *req)
{
	container_of(req, struct late_request, req)->ended = true;
}

static void start_late(struct late_request *late, struct store_req req)
{
	*late = (struct late_request){ .req = req };
	stpcpy(late->key, req.key);
	late->req.key = late->key;
	late->req.done = late_request_ended;
	hold_for = late;
	one.store->submit(one.store, &late->req);
	hold_for = NULL;
}

static void end_late(struct late_request *late)
{
	if (!late->held)
		return;
	late->held_done(late->held);
	while (!late->ended)
		sched_yield();
	store_req_fini(&late->req);
	late->held = NULL;
}

static void change_at_random(uint64_t *seed, const char *key, const char *other)
{
	const struct memstore_object *source = memstore_find(&mem, other);
	char data[] = { (char)pick(seed, 2) }, etag[STORE_ETAG_SIZE];
	struct store_req req = { .op = STORE_DELETE, .key = key };
	struct store_victim victim = { key, etag };
	struct fields meta = { 0 };

	fields_addf(&meta, COLOUR, "%d", (int)pick(seed, 100));
	stpcpy(etag, source ? source->object.etag : "none");
	if (pick(seed, 3) == 0)
		req = (struct store_req){ .op = STORE_PUT,
					  .key = key,
					  .data = { .addr = data, .len = 1 },
					  .meta = &meta };
	else if (pick(seed, 4) == 0)
		req = (struct store_req){ .op = STORE_COPY,
					  .key = key,
					  .source = other,
					  .source_etag = etag,
					  .meta = &meta };
	else if (pick(seed, 2) == 0)
		req = (struct store_req){
			.op = STORE_DELETE_MANY, .key = key, .victims = &victim, .victim_count = 1
		};
	next_fault = pick(seed, 2) ? MEMSTORE_NO_FAULT : pick(seed, MEMSTORE_REPEAT + 1);
	call(req);
	fields_free(&meta);
}

/* All changes pass through the index, so its answers must be the store's. */
static void answers_as_the_store_does(void **state)
{
	static const char *const dirs[] = { "", "a/", "a/a/", "b/" };
	static const char *const names[] = { "", "a", "a.txt", "a0", "b", "c", "\xc3\xa9" };
	struct late_request late[LATE_REPLIES] = { 0 };
	uint64_t seed = 1;

	for (unsigned step = 0; step < 2000; step++) {
		const char *dir = dirs[pick(&seed, ARRAY_SIZE(dirs))];
		struct late_request *slot = &late[pick(&seed, LATE_REPLIES)];
		char key[32], other[32];
		unsigned dice = pick(&seed, 100);

		stpcpy(stpcpy(key, dir), names[pick(&seed, ARRAY_SIZE(names))]);
		stpcpy(stpcpy(other, dir), names[pick(&seed, ARRAY_SIZE(names))]);
		if (!*key) /* which the store in memory would not list */
			continue;
		mem.page_size = 1 + step / 100 % 5;
		mem.lists_meta = step / 500 % 2;
		if (dice < 25) {
			change_at_random(&seed, key, other);
		} else if (dice < 55) {
			check_head(one.store, key);
		} else if (dice < 80) {
			check_list(dir, dice % 4 ? NULL : key, pick(&seed, 4));
		} else if (dice < 96) {
			end_late(slot);
			start_late(slot,
				   (struct store_req){ .op = dice % 2 ? STORE_HEAD : STORE_LIST,
						       .key = dice % 2 ? key : dir,
						       .with_meta = true });
		} else if (dice < 98) {
			put(key, "from another client");
			index_forget(one.index, dice % 2 ? key : dir);
		} else {
			for (unsigned i = 0; i < LATE_REPLIES; i++)
				end_late(&late[i]);
			remount(root);
		}
	}
	for (unsigned i = 0; i < LATE_REPLIES; i++)
		end_late(&late[i]);
}

static void asks_nothing_twice(void **state)
{
	char byte;
	struct store_req get = {
		.op = STORE_GET, .key = "read", .data = { .addr = &byte, .len = 1 }, .size = 1
	};

	remount(NULL);
	put_many(25, 1);
	put("read", "red");
	mem.page_size = 10;
	assert_int_equal(call(get), 0);
	for (int pass = 0; pass < 2; pass++) {
		check_head(one.store, "read");
		check_head(one.store, "missing");
		check_list("dir/", NULL, 0);
		check_list("dir/00003/", NULL, 1);
		check_head(one.store, "dir/missing");
		check_heads(one.store, 25);
		assert_int_equal(mem.by_op[STORE_HEAD], 2 + 25);
		assert_int_equal(mem.by_op[STORE_LIST], 3);
	}
	assert_int_equal(call((struct store_req){ .op = STORE_HEAD, .key = "read" }), 0);
	assert_int_equal(mem.by_op[STORE_HEAD], 2 + 25 + 1);
}

static void a_listing_answers_a_head_that_needs_no_metadata(void **state)
{
	struct store_req req = {
		.op = STORE_HEAD, .key = "file", .may_be_cached = true, .listed_will_do = true
	};

	put("file", "red");
	check_list("", NULL, 0);
	assert_int_equal(store_call(one.store, &req), 0);
	assert_true(req.reply.cached && req.reply.lacks_meta);
	assert_int_equal(req.reply.object.size, 1);
	store_req_fini(&req);
	check_head(one.store, "file");
	assert_int_equal(mem.by_op[STORE_HEAD], 1);
}

static void listed_metadata_does_not_pass_for_complete(void **state)
{
	struct store_req req = {
		.op = STORE_HEAD, .key = "file", .may_be_cached = true, .listed_will_do = true
	};

	remount(NULL);
	mem.lists_meta = true;
	fields_add(&put("file", "red")->meta, "cache-control", "no-cache");
	check_list("", NULL, 0);
	assert_int_equal(store_call(one.store, &req), 0);
	assert_true(req.reply.cached && req.reply.meta_is_listed);
	store_req_fini(&req);
	for (int pass = 0; pass < 2; pass++) {
		check_head(one.store, "file");
		assert_int_equal(mem.by_op[STORE_HEAD], 1);
		assert_int_equal(
			call((struct store_req){ .op = STORE_LIST, .key = "", .with_meta = true }),
			0);
	}
}

static void a_refusal_outdates_the_name(void **state)
{
	char byte;

	put("read", "red");
	check_head(one.store, "read");
	check_head(one.store, "new");
	put("read", "green");
	put("new", "blue");
	assert_int_equal(call((struct store_req){ .op = STORE_GET,
						  .key = "read",
						  .data = { .addr = &byte, .len = 1 },
						  .if_match = "old" }),
			 -ESTALE);
	assert_int_equal(
		call((struct store_req){ .op = STORE_PUT, .key = "new", .if_absent = true }),
		-ESTALE);
	check_head(one.store, "read");
	check_head(one.store, "new");
}

static void a_remount_needs_only_listings(void **state)
{
	struct test_mount other;

	put_many(200, 1);
	mem.page_size = 20;
	check_heads(one.store, 200);
	check_head(one.store, "missing");
	check_head(one.store, "dir/missing");
	remount(root);
	put(key_of(5), "another time")->object.mtime += 10;
	put(key_of(6), "another size")->object.size++;
	strcpy(put(key_of(7), "another ETag")->object.etag, "other");
	store_delete(&mem.store, key_of(8));
	check_heads(one.store, 200);
	check_head(one.store, "missing");
	check_head(one.store, "dir/missing");
	assert_int_equal(mem.by_op[STORE_HEAD], 3);
	assert_in_range(mem.by_op[STORE_LIST], 10, 30);

	other = start_mount(root, "origin"); /* while the first is still there */
	check_heads(other.store, 200);
	assert_int_equal(mem.by_op[STORE_HEAD], 3);
	stop_mount(other);

	other = start_mount(root, "another origin");
	check_heads(other.store, 200);
	assert_int_equal(mem.by_op[STORE_HEAD], 3 + 200);
	stop_mount(other);
}

/* Open the one file that matches @pattern. */
static int open_match(const char *pattern)
{
	glob_t found;
	int fd;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
	globfree(&found);
	assert_true(fd >= 0);
	return fd;
}

/* The name has the format's version, "INDEX-1A" in hex. */
static int open_saved_attrs(void)
{
	char pattern[PATH_MAX + 64];

	snprintf(pattern, sizeof(pattern), "%s/*/*/*494e4445582d3141*", root);
	return open_match(pattern);
}

/* The private file has no name, so look for it among this process's descriptors. */
static int private_file(void)
{
	for (int fd = 0; fd < 1024; fd++) {
		struct stat st;

		if (!fstat(fd, &st) && S_ISREG(st.st_mode) && !st.st_nlink && fd > STDERR_FILENO)
			return fd;
	}
	fail_msg("the index has no private file");
	return -1;
}

static void flip_bits(int fd, uint64_t *seed, unsigned count, uint64_t limit)
{
	while (count--) {
		off_t at = pick(seed, limit);
		char byte = 0;

		assert_true(pread(fd, &byte, 1, at) >= 0);
		byte ^= (char)(1 << pick(seed, 8));
		assert_int_equal(pwrite(fd, &byte, 1, at), 1);
	}
}

static void damaged_attributes_are_fetched_again(void **state)
{
	uint64_t seed = 1;

	put_many(60, 100);
	for (unsigned round = 0; round < 30; round++) {
		int fd;

		/* After a failure the next use starts a new file, so the second pass leaves one. */
		for (int pass = 0; pass < 2; pass++) {
			check_heads(one.store, 60);
			remount(root);
		}
		check_head(one.store, "missing");
		remount(root);
		fd = open_saved_attrs();
		if (round % 2) /* damage it under a mount that has read from it */
			check_head(one.store, key_of(0));
		if (round % 10 == 9)
			assert_int_equal(ftruncate(fd, pick(&seed, 16 * KIB)), 0);
		else
			flip_bits(fd, &seed, 8, round % 3 ? 24 * KIB : 128);
		close(fd);
	}
}

static void a_frozen_mount_costs_only_requests(void **state)
{
	int fd;

	put_many(20, 1);
	check_heads(one.store, 20);
	remount(root);
	fd = open_saved_attrs();
	assert_int_equal(flock(fd, LOCK_EX), 0);
	check_heads(one.store, 20);
	assert_int_equal(mem.by_op[STORE_HEAD], 20);
	close(fd);
}

static uint64_t space_used(void)
{
	struct disk_status status;

	disk_status(one.disk, &status);
	return status.used;
}

static void fill_private_file(void)
{
	mem.lists_meta = true;
	mem.page_size = 500;
	put_many(BULKY_FILES, 850);
	check_list("dir/", NULL, 0);
}

static void a_damaged_private_file_loses_no_name(void **state)
{
	uint64_t seed = 1;

	remount(NULL);
	fill_private_file();
	check_list("dir/", NULL, 0);
	assert_int_equal(mem.by_op[STORE_LIST], BULKY_FILES / 500);
	flip_bits(private_file(), &seed, 1000, 2 * MIB);
	check_list("dir/", NULL, 0);
	assert_true(mem.by_op[STORE_LIST] > BULKY_FILES / 500);
	check_list("dir/", NULL, 0);
	assert_int_equal(ftruncate(private_file(), MIB), 0);
	check_list("dir/", NULL, 0);
}

static void it_gives_way_to_unsaved_data(void **state)
{
	char *data = calloc(1, MIB);
	struct spill *spill;

	fill_private_file();
	assert_in_range(space_used(), MIB, CACHE_SIZE / 4);
	assert_int_equal(spill_create(one.disk, &spill), 0);
	for (uint64_t at = 0; at < CACHE_SIZE - MIB; at += MIB)
		assert_int_equal(
			spill_write(spill, &(struct disk_piece){ { at, at + MIB }, data, NULL }, 1),
			0);
	wait_until(space_used() <= CACHE_SIZE);
	check_list("dir/", NULL, 0); /* which finds no room any more */
	assert_true(space_used() <= CACHE_SIZE);
	spill_destroy(spill);
	free(data);
}

#define index_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		index_test(answers_as_the_store_does),
		index_test(asks_nothing_twice),
		index_test(a_listing_answers_a_head_that_needs_no_metadata),
		index_test(listed_metadata_does_not_pass_for_complete),
		index_test(a_refusal_outdates_the_name),
		index_test(a_remount_needs_only_listings),
		index_test(damaged_attributes_are_fetched_again),
		index_test(a_frozen_mount_costs_only_requests),
		index_test(a_damaged_private_file_loses_no_name),
		index_test(it_gives_way_to_unsaved_data),
	};

	log_init("test", LOG_LEVEL_ERROR);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
