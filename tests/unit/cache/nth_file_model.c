#include "nth_file_model.h"

#include <stdio.h>

#include "base/hash.h"
#include "cache/move.h"
#include "file/state.h"

#define MAX_SIZE (6 * MIB)
#define LABEL STORE_USER_META "label"

struct contents {
	bool exists;
	uint64_t size;
	char label;
	char bytes[MAX_SIZE];
};

static char noise[MAX_SIZE + 4 * KIB];
static size_t shift;

static struct file *file;
static struct file_handle *handle;
static const char *key;
static uint64_t part_size;
static struct contents model, stored; /* the file; and its object, when that was last looked at */
static bool written, removed, raced;
static struct range unsure; /* of the write that failed the file, which may have taken some */
static bool cut_adrift;	    /* it has lost its object, or may have, and so can be stale */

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

static char label_of(const struct memstore_object *object)
{
	return *(fields_get(&object->meta, LABEL) ?: "");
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

/* A label that is set after the upload has begun follows the bytes, in a request of its own. */
static void look_at_bucket(void)
{
	struct memstore_object *object = memstore_find(&bucket, key);

	if (!has_bytes(object, &stored)) {
		char label = stored.label;

		assert_false(removed || raced);
		assert_true(has_bytes(object, &model));
		copy_contents(&stored, &model);
		stored.label = label;
	}
	if (object && label_of(object) != stored.label) {
		assert_int_equal(label_of(object), model.label);
		stored.label = model.label;
	}
}

static void expect_stored(void)
{
	struct memstore_object *object = memstore_find(&bucket, key);

	if ((!object && cut_adrift) || (raced && !written))
		return; /* there was nothing to commit */
	assert_true(removed ? !object : has_bytes(object, &model));
	assert_true(!object || label_of(object) == model.label);
}

/* Make a call on the file, before the model follows it. A file that has failed stays so. */
#define step(call)                                                                                 \
	({                                                                                         \
		int before = file_error(), result = (call);                                        \
                                                                                                   \
		if (before)                                                                        \
			assert_int_equal(result, before);                                          \
		if (result != -ESTALE || !cut_adrift)                                              \
			nth_check(result);                                                         \
		look_at_bucket();                                                                  \
		result;                                                                            \
	})

/* The same for a call that needs a handle that has not failed. */
#define change(call)                                                                               \
	({                                                                                         \
		int refusal = handle_error(handle), outcome = step(call);                          \
                                                                                                   \
		if (refusal)                                                                       \
			assert_int_equal(outcome, refusal);                                        \
		outcome;                                                                           \
	})

static int write_all(struct file_handle *writer, uint64_t off, const void *data, size_t len)
{
	ssize_t done = file_write(writer, off, data, len);

	assert_true(done < 0 || (size_t)done == len);
	return MIN(done, 0);
}

/* The pieces end with the parts, so that an early commit falls between two. */
void write_by(uint64_t off, uint64_t len, bool mapped)
{
	shift = (shift + 101) % (4 * KIB);
	for (uint64_t end = off + len; off < end; off += len) {
		const char *data = noise + off + shift;

		len = MIN(end, align_up(off + 1, part_size)) - off;
		if (!handle_error(handle))
			unsure = (struct range){ off, off + len };
		if (change((mapped ? file_write_back : write_all)(handle, off, data, len))) {
			assert_true(!mapped || file_error());
			continue;
		}
		unsure = (struct range){ 0, 0 };
		written = true;
		resize(MAX(model.size, off + len));
		memcpy(model.bytes + off, data, len);
	}
}

void put(uint64_t off, uint64_t len)
{
	write_by(off, len, false);
}

void get(uint64_t off, uint64_t len)
{
	uint64_t end = MAX(MIN(off + len, model.size), off);
	struct file_view view;

	if (step(file_read(handle, off, len, &view)))
		end = off;
	for (unsigned i = 0; i < view.count; off += view.pieces[i++].iov_len)
		assert_false(
			memcmp(view.pieces[i].iov_base, model.bytes + off, view.pieces[i].iov_len));
	assert_int_equal(off, end);
	file_view_release(&view);
}

void get_all(void)
{
	for (uint64_t off = 0; off < model.size; off += part_size)
		get(off, part_size);
}

void cut(uint64_t size)
{
	if (!change(file_truncate(handle, size)))
		resize(size);
}

void zero(uint64_t off, uint64_t len)
{
	if (!handle_error(handle))
		unsure = (struct range){ off, off + len };
	if (change(file_zero(handle, off, len)))
		return;
	unsure = (struct range){ 0, 0 };
	memset(model.bytes + off, 0, len);
}

void append(uint64_t len)
{
	put(model.size, len);
}

void warm(void)
{
	if (!step(file_warm(handle, 0, FILE_WARM_FETCH)))
		assert_int_equal(file_warm(handle, 0, FILE_WARM_CHECK), 0);
}

void save(void)
{
	if (!change(file_sync(handle)))
		expect_stored();
}

static int set_label(struct fields *meta, const void *text)
{
	fields_set(meta, LABEL, text);
	return 0;
}

/* One that fails may have reached the store, though only if its reply was lost. */
void relabel(void)
{
	char old = model.label, text[] = { ++model.label, '\0' };

	if (!step(file_edit_meta(file, (struct meta_edit){ set_label, text })))
		return;
	if (stored.label == model.label)
		assert_true(cut_adrift = nth_left_doubt());
	model.label = old;
}

void remove_file(void)
{
	removed = !nth_check(file_remove(file));
	stored.exists = stored.exists && memstore_find(&bucket, key);
	assert_false(removed && memstore_find(&bucket, key));
	cut_adrift = nth_struck();
}

void rename_file(void)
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
	cut_adrift = ret && move.copied && !memstore_find(&bucket, move.from);
	if (cut_adrift) { /* the file stays under the old name, with nothing there */
		struct memstore_object *copy = memstore_find(&bucket, move.to);

		assert_true(has_bytes(copy, &stored) || has_bytes(copy, &model));
		stored.exists = false;
	}
	key = ret ? move.from : move.to;
	look_at_bucket();
}

void lose_race(void)
{
	stored.exists = true;
	stored.label = '\0';
	stored.size = stpcpy(stored.bytes, "rival") - stored.bytes;
	nth_spare(true);
	memstore_put(&bucket, key, stored.bytes, stored.size);
	nth_spare(false);
	raced = cut_adrift = true;
}

static void check_kept_bytes(const struct kept *kept, struct range range, bool unchanged)
{
	static char bytes[MAX_SIZE];

	range.end = MIN(range.end, model.size);
	if (range.start >= range.end ||
	    (unchanged && !raced)) /* else the base is that of the start */
		return;
	assert_int_equal(kept_read(kept, range.start, range_len(range), bytes), 0);
	assert_false(memcmp(unchanged ? noise + range.start : bytes, model.bytes + range.start,
			    range_len(range)));
}

static bool disk_may_have_failed(void)
{
	return nth_struck_by(NTH_ALLOCATION) || nth_struck_by(NTH_DISK_ERROR) ||
	       nth_struck_by(NTH_DISK_FULL);
}

/* The note must account for every byte of the file, and the log must say where they are. */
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
		check_kept_bytes(kept, (struct range){ each->start, MIN(each->end, unsure.start) },
				 unchanged);
		check_kept_bytes(kept, (struct range){ MAX(each->start, unsure.end), each->end },
				 unchanged);
	}
	assert_int_equal(kept_take(cache, kept_id(kept), &taken), 0);
	assert_int_equal(kept_discard(cache, taken), 0);
	kept_free(taken);
	++*(unsigned *)count;
	return 0;
}

/* Unless the disk is at fault, what a failed file was given is in the bucket or is kept. */
static void check_kept_files(bool failed)
{
	unsigned count = 0;
	glob_t found;

	assert_int_equal(kept_scan_ours(cache, check_kept_file, &count), 0);
	assert_true(count <= 1);
	if (failed && written && model.size && !removed && !disk_may_have_failed())
		assert_true(count || has_bytes(memstore_find(&bucket, key), &model));

	found = nth_find_files("{*-unsaved-*,*/unsaved}/*"); /* without a note */
	for (size_t i = 0; i < found.gl_pathc; i++) {
		assert_true(nth_struck());
		assert_int_equal(unlink(found.gl_pathv[i]), 0);
	}
	globfree(&found);
}

/* With a cache_dir, the next mount ends an upload whose abort has failed. */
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
	nth_spare(true);
	if (object)
		fields_copy(&meta, &object->meta);
	nth_spare(false);
	file_learn_meta(file, NULL, &meta, 0);
	ret = nth_check(file_open(file, access, &handle));
	if (ret)
		file_destroy(file);
	return ret;
}

/* The fault may strike the attempt too, but once it has ended, the file must be stored. */
static void retry_if_waiting(void)
{
	struct err err;

	if (file->content.deferred && !step(file_retry(file, false, &err)))
		expect_stored();
}

static void work_on_file(const struct scenario *scenario)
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

static void set_scene(const struct scenario *scenario)
{
	assert_int_equal(memstore_open_uploads(&bucket), 0);
	memstore_empty(&bucket);
	key = "a";
	shift = 0;
	part_size = nth_cache_config().part_size;
	bucket.cannot_copy = scenario->cannot_copy;
	stored.exists = scenario->base;
	stored.size = scenario->base;
	stored.label = stored.exists ? '0' : '\0';
	memcpy(stored.bytes, noise, stored.size);
	if (stored.exists)
		fields_add(&memstore_put(&bucket, key, noise, stored.size)->meta, LABEL, "0");
	copy_contents(&model, &stored);
	model.exists = true;
	written = removed = raced = cut_adrift = false;
	unsure = (struct range){ 0, 0 };
}

static void make_noise(void)
{
	uint64_t seed = 1;

	if (*noise) /* an earlier run has */
		return;
	for (size_t i = 0; i < sizeof(noise); i += sizeof(seed))
		memcpy(noise + i, &(uint64_t){ pick(&seed, UINT64_MAX) }, sizeof(seed));
}

void run_file(const struct nth_scenario *nth)
{
	const struct scenario *scenario = container_of(nth, struct scenario, nth);

	make_noise();
	set_scene(scenario);
	nth_begin();
	work_on_file(scenario);
	nth_recover();
	set_scene(scenario);
	work_on_file(scenario);
}
