/* store_unlink_many(), against a store that ignores the ETags in a batch. */
#include <stdio.h>

#include "memstore.h"
#include "unit.h"

enum {
	OBJECTS = 1200
};

static struct memstore mem;
static struct store_victim victims[OBJECTS];
static char keys[OBJECTS][32], etag[STORE_ETAG_SIZE];
static unsigned requests;

static int fill(void **state)
{
	memstore_init(&mem);
	mem.ignores_batch_etags = true;
	for (unsigned i = OBJECTS; i--;) {
		snprintf(keys[i], sizeof(keys[i]), "d/%u/%04u", i / 500, i);
		stpcpy(etag, memstore_put(&mem, keys[i], "old", 3)->object.etag);
	}
	requests = 0;
	return 0;
}

static int empty(void **state)
{
	memstore_fini(&mem);
	return 0;
}

/* Make every @step-th object a victim, in reverse order. Return: how many. */
static size_t choose(unsigned step)
{
	for (unsigned i = 0; i < OBJECTS / step; i++)
		victims[i] = (struct store_victim){ keys[OBJECTS - 1 - i * step], etag };
	return OBJECTS / step;
}

/* Delete the first @count victims. Only @stale, if not NULL, must turn out to be replaced. */
static void unlink_all_but(size_t count, const struct store_victim *stale)
{
	assert_int_equal(store_unlink_many(&mem.store, victims, count), 0);
	for (const struct store_victim *each = victims; each < victims + count; each++) {
		assert_int_equal(each->result, each == stale ? -ESTALE : 0);
		assert_int_equal(memstore_find(&mem, each->key) != NULL, each == stale);
	}
}

static void dense_keys_are_checked_by_listings(void **state)
{
	size_t count = choose(1);

	memstore_put(&mem, victims[7].key, "new", 3);
	memstore_put(&mem, victims[8].key, "new", 3);
	memstore_put(&mem, "d/1/neighbour", "old", 3);
	victims[8].etag = "";
	victims[9].key = "d/absent";
	unlink_all_but(count, &victims[7]);
	assert_non_null(memstore_find(&mem, "d/1/neighbour"));
	assert_int_equal(mem.by_op[STORE_LIST], 2);
	assert_int_equal(mem.by_op[STORE_HEAD], 4);
	assert_int_equal(mem.by_op[STORE_DELETE_MANY], 2);
	assert_int_equal(mem.by_op[STORE_DELETE], 0);
}

static void scattered_keys_are_checked_by_heads(void **state)
{
	size_t count = choose(40);

	memstore_put(&mem, victims[3].key, "new", 3);
	unlink_all_but(count, &victims[3]);
	assert_int_equal(mem.by_op[STORE_LIST], 3);
	assert_in_range(mem.by_op[STORE_HEAD], count - 3, count);
	assert_in_range(mem.by_op[STORE_DELETE_MANY], 1, 4);
}

static void change_only_metadata(bool lists_meta, unsigned heads)
{
	size_t count = choose(1);

	mem.lists_meta = lists_meta;
	for (size_t i = 0; i < count; i++)
		victims[i].meta_hash = store_meta_hash(&(struct fields){ 0 });
	fields_add(&memstore_find(&mem, victims[5].key)->meta, STORE_USER_META "mode", "0100600");
	unlink_all_but(count, &victims[5]);
	assert_int_equal(mem.by_op[STORE_HEAD], heads);
}

static void a_listing_notices_other_metadata(void **state)
{
	change_only_metadata(true, 3);
}

static void heads_notice_what_a_listing_cannot(void **state)
{
	change_only_metadata(false, OBJECTS + 2);
}

static void a_store_without_batches_gets_deletes(void **state)
{
	mem.cannot_delete_many = true;
	memstore_put(&mem, keys[OBJECTS - 1], "new", 3);
	unlink_all_but(choose(1), victims);
	assert_int_equal(mem.by_op[STORE_DELETE_MANY], 1);
	assert_int_equal(mem.by_op[STORE_DELETE], OBJECTS - 1);
}

/* The first batch follows a HEAD and a listing. Then another client writes two of its keys. */
static enum memstore_fault lose_the_first_reply(void)
{
	if (++requests == 4) {
		memstore_put(&mem, keys[1], "new", 3);
		memstore_put(&mem, keys[2], "new", 3);
	}
	return requests == 3 ? MEMSTORE_REPEAT : MEMSTORE_NO_FAULT;
}

static void a_lost_reply_endangers_no_newer_object(void **state)
{
	for (unsigned i = 0; i < 20; i++)
		victims[i] = (struct store_victim){ keys[i], i == 2 ? "" : etag };
	mem.fault = lose_the_first_reply;
	assert_int_equal(store_unlink_many(&mem.store, victims, 20), 0);
	for (unsigned i = 0; i < 20; i++) {
		assert_int_equal(victims[i].result, i == 1 ? -ESTALE : 0);
		assert_int_equal(memstore_find(&mem, keys[i]) != NULL, i == 1 || i == 2);
	}
}

static enum memstore_fault fail_after_the_first_batch(void)
{
	return ++requests > 3 ? MEMSTORE_LOSE_REQUEST : MEMSTORE_NO_FAULT;
}

static void an_outage_ends_the_call_at_once(void **state)
{
	size_t count = choose(1);

	mem.fault = fail_after_the_first_batch;
	assert_int_equal(store_unlink_many(&mem.store, victims, count), -EIO);
	assert_int_equal(requests, 5);
	for (size_t i = 0; i < count; i++) {
		bool left = i < OBJECTS - STORE_DELETE_MAX;

		assert_int_equal(memstore_find(&mem, victims[i].key) != NULL, left);
		assert_int_equal(victims[i].result, left ? -EIO : 0);
		assert_int_equal(victims[i].expired, left);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fill, empty)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(dense_keys_are_checked_by_listings),
		TEST(scattered_keys_are_checked_by_heads),
		TEST(a_listing_notices_other_metadata),
		TEST(heads_notice_what_a_listing_cannot),
		TEST(a_store_without_batches_gets_deletes),
		TEST(a_lost_reply_endangers_no_newer_object),
		TEST(an_outage_ends_the_call_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
