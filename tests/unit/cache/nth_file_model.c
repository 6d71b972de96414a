#include "nth_file_model.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/thread.h"
#include "cache/rename.h"
#include "file/state.h"

#define MAX_SIZE (6 * MIB)
#define TAG STORE_USER_META "label"

struct contents {
	bool exists;
	uint64_t size;
	char tag;
	char bytes[MAX_SIZE];
};

static char random_data[MAX_SIZE + 4 * KIB];
static size_t shift;

static struct file *file;
static struct file_handle *handle;
static const char *key;
static uint64_t part_size;
/* What the file should hold; and what its object held when it was last checked. */
static struct contents model, stored;
static bool written, removed, raced;
/* The range of the write that made the file fail. Any of its bytes may be old or new. */
static struct range failed_write;
/* The file's object may have been deleted or replaced, so -ESTALE is acceptable. */
static bool may_be_stale;

static void resize(uint64_t size)
{
	if (size > model.size)
		memset(model.bytes + model.size, 0, size - model.size);
	model.size = size;
}

static void copy_contents(struct contents *to, const struct contents *from)
{
	memcpy(to, from, offsetof(struct contents, bytes) + from->size);
}

static char tag_of(const struct memstore_object *object)
{
	return *(fields_get(&object->meta, TAG) ?: "");
}

static bool has_bytes(const struct memstore_object *object, const struct contents *contents)
{
	if (!object || !contents->exists)
		return !object && !contents->exists;
	return object->data.len == contents->size &&
	       memcmp(object->data.data, contents->bytes, contents->size) == 0;
}

static int file_error(void)
{
	struct file_state state;

	file_state(file, &state);
	return state.error;
}

/*
 * The bucket must hold the old contents or the model's. The tag, a field of the metadata, is
 * checked separately: if it changes after an upload has begun, a second commit stores it.
 */
static void check_bucket(void)
{
	struct memstore_object *object = memstore_find(&bucket, key);

	if (!has_bytes(object, &stored)) {
		char tag = stored.tag;

		assert_false(removed || raced);
		assert_true(has_bytes(object, &model));
		copy_contents(&stored, &model);
		stored.tag = tag;
	}
	if (object && tag_of(object) != stored.tag) {
		assert_int_equal(tag_of(object), model.tag);
		stored.tag = model.tag;
	}
}

static void expect_stored(void)
{
	struct memstore_object *object = memstore_find(&bucket, key);

	if ((!object && may_be_stale) || (raced && !written))
		return; /* there was nothing to commit */
	assert_true(removed ? !object : has_bytes(object, &model));
	assert_true(!object || tag_of(object) == model.tag);
}

/*
 * Make a call on the file, and check its result and the bucket. The model is updated afterwards. A
 * file that has already failed must return the same error again.
 */
#define step(call)                                                                                 \
	({                                                                                         \
		int before = file_error(), result = (call);                                        \
                                                                                                   \
		if (before)                                                                        \
			assert_int_equal(result, before);                                          \
		if (result != -ESTALE || !may_be_stale)                                            \
			nth_check(result);                                                         \
		check_bucket();                                                                    \
		result;                                                                            \
	})

/* Like step(), for a change through the handle. If the handle has failed, so must the call. */
#define change(call)                                                                               \
	({                                                                                         \
		int handle_failure = handle_error(handle), outcome = step(call);                   \
                                                                                                   \
		if (handle_failure)                                                                \
			assert_int_equal(outcome, handle_failure);                                 \
		outcome;                                                                           \
	})

static int write_all(struct file_handle *writer, uint64_t off, const void *data, size_t len)
{
	ssize_t done = file_write(writer, off, data, len);

	assert_true(done < 0 || (size_t)done == len);
	return MIN(done, 0);
}

/* Write one part at a time, so that an early commit can only happen between two writes. */
void do_write_by(uint64_t off, uint64_t len, bool mapped)
{
	shift = (shift + 101) % (4 * KIB);
	for (uint64_t end = off + len; off < end; off += len) {
		const char *data = random_data + off + shift;

		len = MIN(end, align_up(off + 1, part_size)) - off;
		if (!handle_error(handle))
			failed_write = (struct range){ off, off + len };
		if (change((mapped ? file_write_back : write_all)(handle, off, data, len))) {
			assert_true(!mapped || file_error());
			continue;
		}
		failed_write = (struct range){ 0, 0 };
		written = true;
		resize(MAX(model.size, off + len));
		memcpy(model.bytes + off, data, len);
	}
}

void do_write(uint64_t off, uint64_t len)
{
	do_write_by(off, len, false);
}

static sem_t read_ended;
static int read_result;

static void end_read(struct file_read *request, int result)
{
	read_result = result;
	sem_post(&read_ended);
}

/* Read as the FUSE operation does. */
static int read_by_callback(uint64_t off, uint64_t len, struct file_view *view)
{
	struct file_read request = { .off = off, .len = len, .done = end_read };
	int ret;

	sem_init(&read_ended, 0, 0);
	ret = file_read_start(handle, &request);
	if (ret == -EINPROGRESS) {
		semaphore_wait(&read_ended);
		ret = read_result;
	}
	sem_destroy(&read_ended);
	*view = request.view;
	return ret == -EAGAIN ? file_read(handle, off, len, view) : ret;
}

void do_read(uint64_t off, uint64_t len)
{
	uint64_t end = MAX(MIN(off + len, model.size), off);
	struct file_view view;

	if (step(read_by_callback(off, len, &view)))
		end = off;
	for (unsigned i = 0; i < view.count; off += view.pieces[i++].iov_len)
		assert_false(
			memcmp(view.pieces[i].iov_base, model.bytes + off, view.pieces[i].iov_len));
	assert_int_equal(off, end);
	file_view_release(&view);
}

void do_read_all(void)
{
	for (uint64_t off = 0; off < model.size; off += part_size)
		do_read(off, part_size);
}

void do_truncate(uint64_t size)
{
	if (!change(file_truncate(handle, size)))
		resize(size);
}

void do_zero(uint64_t off, uint64_t len)
{
	if (!handle_error(handle))
		failed_write = (struct range){ off, off + len };
	if (change(file_zero(handle, off, len)))
		return;
	failed_write = (struct range){ 0, 0 };
	memset(model.bytes + off, 0, len);
}

void do_append(uint64_t len)
{
	do_write(model.size, len);
}

void do_warm(void)
{
	if (!step(file_warm(handle, 0, FILE_WARM_FETCH)))
		assert_int_equal(file_warm(handle, 0, FILE_WARM_CHECK), 0);
}

void do_sync(void)
{
	if (!change(file_sync(handle)))
		expect_stored();
}

static int set_tag(struct fields *meta, const void *text)
{
	fields_set(meta, TAG, text);
	return 0;
}

/* A change that fails may have reached the store all the same, but only if its reply was lost. */
void do_change_meta(void)
{
	char old = model.tag, text[] = { ++model.tag, '\0' };

	if (!step(file_edit_meta(file, (struct meta_edit){ set_tag, text })))
		return;
	if (stored.tag == model.tag)
		assert_true(may_be_stale = nth_left_doubt());
	model.tag = old;
}

void do_remove(void)
{
	removed = !nth_check(file_remove(file));
	stored.exists = stored.exists && memstore_find(&bucket, key);
	assert_false(removed && memstore_find(&bucket, key));
	may_be_stale = nth_injected();
}

void do_rename(void)
{
	struct move move = { .cache = cache,
			     .from = key,
			     .to = *key == 'a' ? "b" : "a",
			     .file = file,
			     .replace = true };
	bool failed = file_error();
	int ret = move_copy(&move) ?: move_delete(&move);

	move_end(&move, !ret);
	if (!failed)
		nth_check(ret);
	if (!ret)
		assert_null(memstore_find(&bucket, move.from));
	may_be_stale = ret && move.copied && !memstore_find(&bucket, move.from);
	if (may_be_stale) { /* the file stays under the old name, with nothing there */
		struct memstore_object *copy = memstore_find(&bucket, move.to);

		assert_true(has_bytes(copy, &stored) || has_bytes(copy, &model));
		stored.exists = false;
	}
	key = ret ? move.from : move.to;
	check_bucket();
}

void lose_race(void)
{
	stored.exists = true;
	stored.tag = '\0';
	stored.size = stpcpy(stored.bytes, "rival") - stored.bytes;
	nth_exempt_thread(true);
	memstore_put(&bucket, key, stored.bytes, stored.size);
	nth_exempt_thread(false);
	raced = may_be_stale = true;
}

static void check_kept_bytes(const struct kept *kept, struct range range, bool unchanged)
{
	static char bytes[MAX_SIZE];

	range.end = MIN(range.end, model.size);
	/* Unchanged bytes are checked only after a lost race, when the base is the initial data. */
	if (range.start >= range.end || (unchanged && !raced))
		return;
	assert_int_equal(kept_read(kept, range.start, range_len(range), bytes), 0);
	assert_false(memcmp(unchanged ? random_data + range.start : bytes,
			    model.bytes + range.start, range_len(range)));
}

static bool disk_may_have_failed(void)
{
	return nth_injected_kind(NTH_ALLOCATION) || nth_injected_kind(NTH_DISK_ERROR) ||
	       nth_injected_kind(NTH_DISK_FULL);
}

/* The manifest must account for every byte of the file, and the log must say where they are. */
static int check_kept_file(void *count, const char *path, const struct kept *kept, int error)
{
	struct kept *taken;

	assert_int_equal(error, 0);
	assert_contains(nth_log, kept->path);
	assert_true(kept->size == model.size || kept->cause == KEPT_FAILED_WRITE);
	assert_true(!kept_bytes(kept, KEPT_LOST) || disk_may_have_failed());
	for (const struct kept_range *each = kept->ranges; each < kept->ranges + kept->count;
	     each++) {
		bool unchanged = each->kind == KEPT_UNCHANGED;

		if (each->kind == KEPT_LOST || each->kind == KEPT_UPLOADED)
			continue;
		check_kept_bytes(kept,
				 (struct range){ each->start, MIN(each->end, failed_write.start) },
				 unchanged);
		check_kept_bytes(kept,
				 (struct range){ MAX(each->start, failed_write.end), each->end },
				 unchanged);
	}
	assert_int_equal(kept_take(cache, kept_id(kept), &taken), 0);
	assert_int_equal(kept_discard(cache, taken), 0);
	kept_free(taken);
	++*(unsigned *)count;
	return 0;
}

/* Unless the disk has failed, what was written to a failed file must be in the bucket or kept. */
static void check_kept_files(bool failed)
{
	unsigned count = 0;
	glob_t found;

	assert_int_equal(kept_scan_ours(cache, check_kept_file, &count), 0);
	assert_true(count <= 1);
	if (failed && written && model.size && !removed && !disk_may_have_failed())
		assert_true(count || has_bytes(memstore_find(&bucket, key), &model));

	/* Any files that remain are data without a manifest, which only a fault explains. */
	found = nth_find_files("{*-unsaved-*,*/unsaved}/*");
	for (size_t i = 0; i < found.gl_pathc; i++) {
		assert_true(nth_injected());
		assert_int_equal(unlink(found.gl_pathv[i]), 0);
	}
	globfree(&found);
}

/* With a cache_dir, the next mount must abort any upload whose abort has failed. */
static void check_records(void)
{
	struct memstore_upload *upload;
	glob_t records;

	wait_until(!cache->aborts);
	cache_abort_leftovers(cache);
	wait_until(!cache->aborts);
	DL_FOREACH(bucket.uploads, upload)
		assert_true(upload->id_lost);
	records = nth_find_files("*/uploads/*");
	assert_int_equal(records.gl_pathc, 0);
	globfree(&records);
}

static int open_file(unsigned access)
{
	struct memstore_object *object = memstore_find(&bucket, key);
	struct fields meta = { 0 };
	int ret = nth_check(file_create(cache, key, object ? &object->object : NULL, &file));

	if (ret)
		return ret;
	nth_exempt_thread(true);
	if (object)
		fields_copy(&meta, &object->meta);
	nth_exempt_thread(false);
	file_learn_meta(file, NULL, &meta, 0);
	ret = nth_check(file_open(file, access, &handle));
	if (ret)
		file_destroy(file);
	return ret;
}

/* The fault may hit the retry too. But once faults have stopped, a retry must store the file. */
static void retry_if_waiting(void)
{
	struct err err;

	if (file->content.deferred && !step(file_retry(file, false, &err)))
		expect_stored();
}

static void work_on_file(const struct file_scenario *scenario)
{
	int ret = 0;

	if (open_file(scenario->access))
		return;
	scenario->work();
	if (!(scenario->access & FILE_WRITE))
		assert_int_equal(file_close(handle), 0);
	else if (!(ret = step(file_close(handle))))
		expect_stored();
	retry_if_waiting();
	nth_end();
	retry_if_waiting();
	assert_false(file->content.deferred);
	check_kept_files(ret && file->failure.error);
	file_destroy(file);
	if (scenario->nth.cache_dir)
		check_records();
}

static void set_up_bucket(const struct file_scenario *scenario)
{
	assert_int_equal(memstore_open_uploads(&bucket), 0);
	memstore_empty(&bucket);
	key = "a";
	shift = 0;
	part_size = nth_cache_config().part_size;
	bucket.cannot_copy = scenario->cannot_copy;
	stored.exists = scenario->base;
	stored.size = scenario->base;
	stored.tag = stored.exists ? '0' : '\0';
	memcpy(stored.bytes, random_data, stored.size);
	if (stored.exists)
		fields_add(&memstore_put(&bucket, key, random_data, stored.size)->meta, TAG, "0");
	copy_contents(&model, &stored);
	model.exists = true;
	written = removed = raced = may_be_stale = false;
	failed_write = (struct range){ 0, 0 };
}

static void make_random_data(void)
{
	uint64_t seed = 1;

	if (*random_data) /* an earlier run has filled it */
		return;
	for (size_t i = 0; i < sizeof(random_data); i += sizeof(seed))
		memcpy(random_data + i, &(uint64_t){ pick(&seed, UINT64_MAX) }, sizeof(seed));
}

void run_file(const struct nth_scenario *nth)
{
	const struct file_scenario *scenario = container_of(nth, struct file_scenario, nth);

	make_random_data();
	set_up_bucket(scenario);
	nth_begin();
	work_on_file(scenario);
	nth_recover();
	set_up_bucket(scenario);
	work_on_file(scenario);
}
