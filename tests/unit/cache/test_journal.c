/*
 * The journal over an in-memory store, compared with a second such store that gets each request at
 * once. A "crash" destroys the cache while the store takes no writes, which leaves the log behind.
 */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cache/journal.h"
#include "cache/kept.h"
#include "cache/meta.h"
#include "memstore.h"

#define LABEL STORE_USER_META "label"

enum gate {
	OPEN,
	HELD,	 /* writes wait */
	CUT_OFF, /* they end as at an unmount; half of them after they have taken effect */
};

static struct memstore mem, model;
static struct store front, *store;
static struct cache *cache;
static char dir[256];
static _Atomic enum gate gate;
static atomic_uint cut_off_count;
static const char *_Atomic refused_key;

static void submit(struct store *unused, struct store_req *req)
{
	bool writes = req->op != STORE_GET && req->op != STORE_HEAD && req->op != STORE_LIST;
	const char *refused = refused_key;
	struct store_req copy;

	while (writes && gate == HELD)
		usleep(200);
	if (writes && refused && strcmp(req->key, refused) == 0) {
		req->reply.result = err_set(&req->reply.err, -EACCES, "denied");
	} else if (writes && gate == CUT_OFF) {
		copy = *req;
		if (cut_off_count++ % 2)
			store_call(&mem.store, &copy);
		store_req_fini(&copy);
		req->reply.result = err_set(&req->reply.err, -ECANCELED, "cut off");
		req->reply.expired = true;
	} else {
		mem.store.submit(&mem.store, req);
		return;
	}
	req->done(req);
}

static int try_mount(enum commit_mode commit, struct cache **out)
{
	struct cache_config config = {
		.store = &front,
		.fabric = fabric_http(),
		.mem = cache_min_mem(CACHE_PART_MIN),
		.part_size = CACHE_PART_MIN,
		.timeout = 60 * SEC,
		.disk = { .dir = dir, .size = 16 * MIB, .origin = "test", .no_uring = true },
		.commit = commit,
	};

	return cache_create(&config, out, &(struct err){ "" });
}

static void mount_as(enum commit_mode commit)
{
	assert_int_equal(try_mount(commit, &cache), 0);
	store = cache_store(cache);
}

static void crash(void)
{
	gate = CUT_OFF;
	cache_destroy(cache);
	cache = NULL;
	gate = OPEN;
}

static int wait_for_all(void)
{
	gate = OPEN;
	return journal_wait(cache_journal(cache), "", JOURNAL_PATIENTLY);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return remove(path);
}

static int set_up(void **state)
{
	snprintf(dir, sizeof(dir), "%s/journal-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(dir));
	memstore_init(&mem);
	memstore_init(&model);
	front = mem.store;
	front.submit = submit;
	gate = OPEN;
	refused_key = NULL;
	mount_as(COMMIT_BACKGROUND);
	return 0;
}

static int tear_down(void **state)
{
	if (cache)
		crash();
	memstore_fini(&mem);
	memstore_fini(&model);
	return nftw(dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Return: the key's ETag, or "" if it has no object. */
static struct store_object look(struct store *in, const char *key)
{
	struct store_req head = { .op = STORE_HEAD, .key = key };
	struct store_object object;
	int ret = store_call(in, &head);

	assert_true(!ret || ret == -ENOENT);
	object = head.reply.object;
	store_req_fini(&head);
	return object;
}

/* Send @req with the condition that its key is as it is now, as a commit does. */
static void commit(struct store *to, struct store_req req, const char *label)
{
	struct store_object old = look(to, req.key);
	struct fields meta = { 0 };

	fields_add(&meta, LABEL, label);
	meta_new_write_id(&meta);
	req.meta = &meta;
	req.if_match = *old.etag ? old.etag : NULL;
	req.if_absent = !*old.etag;
	assert_int_equal(store_call(to, &req), 0);
	store_req_fini(&req);
	fields_free(&meta);
}

static void put(struct store *to, const char *key, const char *text)
{
	commit(to,
	       (struct store_req){ .op = STORE_PUT,
				   .key = key,
				   .data = { NULL, (char *)text, strlen(text) },
				   .size = strlen(text) },
	       text);
}

static bool copy(struct store *to, const char *from, const char *key, const char *label)
{
	struct store_object source = look(to, from);

	if (*source.etag)
		commit(to,
		       (struct store_req){ .op = STORE_COPY,
					   .key = key,
					   .source = from,
					   .source_etag = source.etag,
					   .predecessor = from,
					   .size = source.size },
		       label);
	return *source.etag;
}

static void unlink_key(struct store *to, const char *key)
{
	assert_int_equal(store_unlink(to, key, ""), 0);
}

static void move(struct store *to, const char *from, const char *key)
{
	if (strcmp(from, key) != 0 && copy(to, from, key, "moved"))
		unlink_key(to, from);
}

static void describe_object(struct store *in, const char *key, struct strbuf *out)
{
	struct store_object object = look(in, key);
	char text[64] = "";
	struct store_req get = { .op = STORE_GET,
				 .key = key,
				 .if_match = object.etag,
				 .data = { NULL, text, object.size },
				 .size = object.size };

	if (!*object.etag)
		return;
	assert_int_equal(store_call(in, &get), 0);
	strbuf_printf(out, "%s=%s(%s) ", key, text, fields_get(&get.reply.meta, LABEL) ?: "");
	store_req_fini(&get);
}

static void describe_listing(struct store *in, struct store_req list, struct strbuf *out)
{
	const struct store_page *page = &list.reply.page;

	for (store_call(in, &list);; store_next_page(in, &list)) {
		assert_int_equal(list.reply.result, 0);
		for (size_t i = 0; i < page->count; i++) {
			const struct store_entry *entry = &page->entries[i];
			char key[64];

			snprintf(key, sizeof(key), "%s%s", list.key, entry->name);
			if (*entry->object.etag)
				assert_string_equal(entry->object.etag, look(in, key).etag);
			strbuf_printf(out, "%s:%zu ", entry->name, (size_t)entry->object.size);
		}
		if (!page->next)
			break;
	}
	store_req_fini(&list);
}

static const char *const keys[] = { "a", "b", "c", "d/a", "d/b", "d/e/a", "d/e/b", "d0", "f/a" };
static const char *const prefixes[] = { "", "d/", "d/e/", "f/" };

static void assert_like_model(struct store *in, unsigned max_keys)
{
	struct strbuf texts[2] = { 0 };

	for (int i = 0; i < 2; i++) {
		struct store *each = i ? &model.store : in;

		for (size_t k = 0; k < ARRAY_SIZE(keys); k++)
			describe_object(each, keys[k], &texts[i]);
		for (size_t k = 0; k < 2 * ARRAY_SIZE(prefixes); k++)
			describe_listing(each,
					 (struct store_req){ .op = STORE_LIST,
							     .key = prefixes[k / 2],
							     .recursive = k % 2,
							     .max_keys = max_keys },
					 &texts[i]);
	}
	assert_string_equal(strbuf_str(&texts[0]), strbuf_str(&texts[1]));
	strbuf_free(&texts[0]);
	strbuf_free(&texts[1]);
}

static void random_step(struct store *to, uint64_t seed, unsigned step)
{
	const char *key = keys[pick(&seed, ARRAY_SIZE(keys))];
	const char *other = keys[pick(&seed, ARRAY_SIZE(keys))];
	uint64_t kind = pick(&seed, 10);
	char text[32];

	snprintf(text, sizeof(text), "step %u", step);
	if (kind < 3)
		put(to, key, text);
	else if (kind < 6)
		move(to, other, key);
	else if (kind < 7)
		copy(to, other, key, text);
	else if (kind < 8)
		copy(to, key, key, text);
	else
		unlink_key(to, key);
}

static void random_work_through_crashes_ends_like_the_model(void **state)
{
	uint64_t seed = 1;

	mem.page_size = 3;
	for (unsigned step = 0; step < 1500; step++) {
		uint64_t step_seed = pick(&seed, UINT32_MAX) + 1, event = pick(&seed, 100);

		random_step(store, step_seed, step);
		random_step(&model.store, step_seed, step);
		if (event < 25)
			assert_like_model(store, pick(&seed, 4));
		if (event >= 90)
			gate = gate == OPEN ? HELD : OPEN;
		/* Let the senders take what is ready, so that later changes have to follow it. */
		if (event >= 80 && event < 83)
			usleep(80000);
		if (event == 79 || event == 78) {
			crash();
			mount_as(COMMIT_BACKGROUND);
		}
		if (event == 77 || step == 1499) {
			assert_int_equal(wait_for_all(), 0);
			assert_like_model(&mem.store, 0);
		}
	}
}

static void assert_holds(const char *key, const char *text)
{
	struct memstore_object *object = memstore_find(&mem, key);

	assert_string_equal(object ? strbuf_str(&object->data) : "(none)", text ?: "(none)");
}

static int describe_kept(void *context, const char *path, const struct kept *kept, int error)
{
	char data[PATH_MAX], text[64] = "";
	int fd;

	assert_non_null(kept);
	snprintf(data, sizeof(data), "%s" KEPT_DATA_SUFFIX, kept->path);
	fd = open(data, O_RDONLY);
	assert_int_equal(read(fd, text, sizeof(text) - 1), kept->size);
	close(fd);
	strbuf_printf(context, "%s=%s(%s) ", kept->key, text, kept_cause_name(kept->cause));
	return 0;
}

static void assert_kept(const char *expected)
{
	struct strbuf text = { 0 };

	assert_int_equal(kept_scan(dir, geteuid(), describe_kept, &text), 0);
	assert_string_equal(strbuf_str(&text), expected);
	strbuf_free(&text);
}

/* Nothing below "d/" is sent until the gate opens, since it has to wait for the marker. */
static void hold_directory(void)
{
	gate = HELD;
	put(store, "d/", "");
}

static void a_file_that_is_relabelled_and_renamed_costs_one_put(void **state)
{
	hold_directory();
	put(store, "d/.a.tmp", "first");
	put(store, "d/.a.tmp", "contents");
	copy(store, "d/.a.tmp", "d/.a.tmp", "mode");
	move(store, "d/.a.tmp", "d/a");
	put(store, "d/scratch", "never stored");
	unlink_key(store, "d/scratch");
	assert_int_equal(wait_for_all(), 0);
	assert_holds("d/a", "contents");
	assert_int_equal(mem.by_op[STORE_PUT], 2);
	assert_int_equal(
		mem.by_op[STORE_COPY] + mem.by_op[STORE_DELETE] + mem.by_op[STORE_DELETE_MANY], 0);
}

static void a_loser_is_kept_and_reported_once(void **state)
{
	struct store_object ours;

	hold_directory();
	put(store, "d/a", "ours");
	ours = look(store, "d/a");
	put(&mem.store, "d/a", "theirs");
	assert_int_equal(wait_for_all(), -ESTALE);
	assert_int_equal(wait_for_all(), 0);
	assert_int_equal(journal_wait_version(cache_journal(cache), "d/a", ours.etag), -ESTALE);
	assert_holds("d/a", "theirs");
	assert_kept("d/a=ours(conflict) ");
}

static void a_delete_spares_a_newer_object(void **state)
{
	put(&mem.store, "a", "old");
	hold_directory();
	unlink_key(store, "a");
	put(&mem.store, "a", "newer");
	assert_int_equal(wait_for_all(), 0);
	assert_holds("a", "newer");
}

static void a_failed_rename_leaves_its_source(void **state)
{
	put(&mem.store, "a", "the only copy");
	hold_directory();
	move(store, "a", "d/b");
	put(store, "a", "its successor");
	refused_key = "d/b";
	crash();
	mount_as(COMMIT_AT_CLOSE);
	wait_until(wait_for_all() != -EIO);
	assert_holds("a", "the only copy");
	assert_holds("d/b", NULL);
}

static void a_rename_cannot_delete_after_its_copy_has_failed(void **state)
{
	struct journal_watch watch;

	put(&mem.store, "a", "the only copy");
	refused_key = "b";
	journal_watch_source(cache_journal(cache), "a", &watch);
	copy(store, "a", "b", "moved");
	assert_int_equal(wait_for_all(), -EACCES);
	assert_int_equal(store_unlink(store, "a", ""), -EIO);
	journal_unwatch_source(cache_journal(cache), &watch);
	assert_kept("b=the only copy(refused) ");
}

static void *open_gate_later(void *unused)
{
	usleep(100000);
	gate = OPEN;
	return NULL;
}

static void a_write_around_the_queue_spares_the_source_of_a_failed_copy(void **state)
{
	struct store_req overwrite = { .op = STORE_PUT, .key = "a", .write_through = true };
	struct journal_watch rename;
	pthread_t opener;

	put(&mem.store, "a", "the only copy");
	refused_key = "d/b";
	hold_directory();
	journal_watch_source(cache_journal(cache), "a", &rename);
	copy(store, "a", "d/b", "moved");
	assert_int_equal(pthread_create(&opener, NULL, open_gate_later, NULL), 0);
	assert_int_equal(store_call(store, &overwrite), -EIO);
	journal_unwatch_source(cache_journal(cache), &rename);
	pthread_join(opener, NULL);
	assert_holds("a", "the only copy");
}

static void a_delete_waits_for_a_file_that_is_renamed_after_it(void **state)
{
	put(&mem.store, "old", "the last checkpoint");
	hold_directory();
	put(store, "d/tmp", "the next");
	unlink_key(store, "old");
	move(store, "d/tmp", "d/new");
	assert_int_equal(wait_for_all(), 0);
	assert_holds("d/new", "the next");
	assert_int_equal(mem.by_op[STORE_PUT], 4); /* with that of "d/tmp", which it waits for */
}

static void a_failure_is_reported_although_the_name_was_written_again(void **state)
{
	struct journal_status status;

	refused_key = "a";
	put(store, "a", "first");
	wait_until((journal_status(cache_journal(cache), &status), !status.changes));
	refused_key = NULL;
	put(store, "a", "second");
	assert_int_equal(wait_for_all(), -EACCES);
	assert_holds("a", "second");
}

static void a_copy_keeps_what_another_client_has_changed(void **state)
{
	struct memstore_object *stored = memstore_put(&mem, "d/a", "x", 1);
	struct fields base = { 0 }, ours = { 0 };
	struct store_req chmod = { .op = STORE_COPY,
				   .key = "d/a",
				   .source = "d/a",
				   .predecessor = "d/a",
				   .size = 1,
				   .meta = &ours,
				   .base_meta = &base };

	chmod.if_match = chmod.source_etag = stored->object.etag;
	fields_add(&base, LABEL, "old");
	fields_add(&ours, LABEL, "ours");
	fields_add(&stored->meta, LABEL, "old");
	fields_add(&stored->meta, STORE_USER_META "other", "theirs");
	assert_int_equal(store_call(store, &chmod), 0);
	assert_int_equal(wait_for_all(), 0);
	stored = memstore_find(&mem, "d/a");
	assert_string_equal(fields_get(&stored->meta, LABEL), "ours");
	assert_string_equal(fields_get(&stored->meta, STORE_USER_META "other"), "theirs");
	fields_free(&base);
	fields_free(&ours);
}

static void a_store_that_cannot_copy_gets_the_bytes(void **state)
{
	put(&mem.store, "a", "contents");
	mem.cannot_copy = true;
	move(store, "a", "b");
	assert_int_equal(wait_for_all(), 0);
	assert_holds("a", NULL);
	assert_holds("b", "contents");
}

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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(random_work_through_crashes_ends_like_the_model),
		TEST(a_file_that_is_relabelled_and_renamed_costs_one_put),
		TEST(a_loser_is_kept_and_reported_once),
		TEST(a_delete_spares_a_newer_object),
		TEST(a_failed_rename_leaves_its_source),
		TEST(a_rename_cannot_delete_after_its_copy_has_failed),
		TEST(a_write_around_the_queue_spares_the_source_of_a_failed_copy),
		TEST(a_delete_waits_for_a_file_that_is_renamed_after_it),
		TEST(a_failure_is_reported_although_the_name_was_written_again),
		TEST(a_copy_keeps_what_another_client_has_changed),
		TEST(a_store_that_cannot_copy_gets_the_bytes),
		TEST(the_log_stays_within_its_bound_and_ends_empty),
		TEST(one_mount_finishes_the_queues_of_two),
		TEST(damage_gives_no_wrong_byte_or_name),
		TEST(the_files_after_a_damaged_record_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
