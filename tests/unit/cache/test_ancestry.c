/* Recording which versions an object begins with, and when that record is believed. */
#include "unit.h"

#include <stdio.h>

#include "cache/meta.h"
#include "meta/ancestry.h"

#define MTIME STORE_USER_META "mtime"

/* A version as another mount sees it. */
struct stored {
	struct fields meta;
	uint64_t size;
	char etag[16];
};

static struct stored all[4096];
static size_t stored_count;

/* Store @size bytes with a copy of @meta, as a tool does that keeps what it does not know. */
static struct stored *put(const struct fields *meta, uint64_t size)
{
	struct stored *object = &all[stored_count++];

	*object = (struct stored){ .size = size };
	snprintf(object->etag, sizeof(object->etag), "%zu", stored_count);
	assert_int_equal(meta ? fields_copy(&object->meta, meta) : 0, 0);
	return object;
}

static struct stored *rewrite(const struct stored *base, uint64_t size)
{
	struct stored *object = put(base ? &base->meta : NULL, size);

	meta_new_write_id(&object->meta);
	return object;
}

static struct ancestry ancestry_of(const struct stored *object)
{
	struct ancestry ancestry;

	ancestry_read(&object->meta, object->size, object->etag, &ancestry);
	return ancestry;
}

static struct stored *append(struct ancestor *writer, const struct stored *base, uint64_t len)
{
	struct stored *object = rewrite(base, base->size + len);
	struct ancestry ancestry = ancestry_of(base);

	*writer = ancestry_next(&ancestry, *writer);
	ancestry_add(&ancestry, *writer);
	ancestry_write(&object->meta, object->size, &ancestry);
	return object;
}

static bool extends(const struct stored *newer, const struct stored *older)
{
	struct ancestry ancestry = ancestry_of(newer);

	return ancestry_includes(&ancestry, ancestry_of(older).items[0]);
}

static int forget_all(void **state)
{
	while (stored_count)
		fields_free(&all[--stored_count].meta);
	return 0;
}

static void a_reader_may_be_any_number_of_commits_behind(void **state)
{
	struct ancestor writers[ANCESTRY_MAX - 1] = { 0 };
	struct stored *last = put(NULL, 10);

	for (int i = 0; i < 1000; i++)
		last = append(&writers[i % ARRAY_SIZE(writers)], last, i % 3);
	for (const struct stored *older = all; older < last; older++)
		assert_true(extends(last, older) && !extends(older, last));
	assert_in_range(meta_user_size(&last->meta), 1, 600);
}

static void forks_do_not_pass_for_each_other(void **state)
{
	struct ancestor writer = { 0 }, other = { 0 };
	struct stored *trunk = append(&writer, rewrite(NULL, 10), 10);
	struct stored *ours = append(&writer, trunk, 10);

	assert_false(extends(append(&other, trunk, 20), ours));
	/* The older version has been restored under the same writer. */
	assert_false(extends(append(&writer, append(&writer, trunk, 10), 10), ours));
	assert_false(extends(append(&writer, rewrite(ours, ours->size), 10), ours));
}

static void a_record_on_other_bytes_is_ignored(void **state)
{
	struct ancestor writer = { 0 }, other = { 0 };
	struct stored *first = rewrite(NULL, 10), *second = append(&writer, first, 10);
	struct stored *patched = put(&second->meta, second->size), *renamed;
	char value[256];

	assert_false(extends(put(&second->meta, second->size + 1), first));
	assert_false(extends(patched, second));
	assert_false(extends(append(&other, patched, 10), second));
	fields_set(&patched->meta, MTIME, "1");
	assert_false(extends(patched, first));

	renamed = put(&second->meta, second->size);
	snprintf(value, sizeof(value), "%s", fields_get(&second->meta, META_WRITE_ID));
	value[2] = 'x';
	fields_set(&renamed->meta, META_WRITE_ID, value);
	assert_false(extends(renamed, first));
}

static void the_record_gives_way_to_other_metadata(void **state)
{
	char filler[STORE_USER_META_MAX] = "";
	unsigned followed = 0;

	for (size_t len = 1800; len < 2020; len++) {
		struct stored *base = put(NULL, 10), *next;
		struct fields before = { 0 };

		memset(filler, 'x', len);
		fields_set(&base->meta, STORE_USER_META "filler", filler);
		next = append(&(struct ancestor){ 0 }, base, 10);
		assert_in_range(meta_user_size(&next->meta), len, STORE_USER_META_MAX);
		if (!extends(next, base))
			continue;
		followed++;
		assert_int_equal(fields_copy(&before, &next->meta), 0);
		fields_addn(&next->meta, MTIME, strlen(MTIME), filler, 200);
		ancestry_make_room(&next->meta);
		assert_int_equal(strlen(fields_get(&next->meta, META_WRITE_ID)), 34);
		assert_true(meta_same_write(&next->meta, &before));
		fields_free(&before);
	}
	assert_in_range(followed, 100, 150);
}

static void the_documented_format_is_read(void **state)
{
	static const char *const broken[] = { "", "/", "/a1.7.1.1", "/a1..7", "/a1.7/x" };
	struct stored *object = put(NULL, 16);
	struct ancestry read;
	char value[128];

	fields_set(&object->meta, MTIME, "1500000000.123456789");
	fields_set(&object->meta, META_WRITE_ID, "1:00/1.10.63a523d7f3ec/a1.7/b2.3.c3");
	read = ancestry_of(object);
	assert_int_equal(read.count, 2);
	assert_true(read.items[0].writer == 0xa1 && read.items[0].commit == 7);
	assert_memory_equal(&read.items[1], (&(struct ancestor){ 0xb2, 3, 0xc3 }),
			    sizeof(struct ancestor));
	for (size_t i = 0; i < ARRAY_SIZE(broken); i++) {
		snprintf(value, sizeof(value), "1:00/1.10.63a523d7f3ec%s", broken[i]);
		fields_set(&object->meta, META_WRITE_ID, value);
		read = ancestry_of(object);
		assert_true(read.count == 1 && read.items[0].writer == 0x63a523d7f3ec);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_reader_may_be_any_number_of_commits_behind, forget_all),
		cmocka_unit_test_teardown(forks_do_not_pass_for_each_other, forget_all),
		cmocka_unit_test_teardown(a_record_on_other_bytes_is_ignored, forget_all),
		cmocka_unit_test_teardown(the_record_gives_way_to_other_metadata, forget_all),
		cmocka_unit_test_teardown(the_documented_format_is_read, forget_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
