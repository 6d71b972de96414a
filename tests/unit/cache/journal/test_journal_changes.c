/* How queued changes collapse, and what becomes of those that fail. */
#include "journal_fixture.h"

#include <pthread.h>

#include "journal/change.h"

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

/* The record of its beginning may have been trimmed by the time of a replay. */
static void the_record_of_a_failure_has_what_the_next_change_takes_over(void **state)
{
	struct change *failed = change_create(CHANGE_PUT, "f", NULL, "f"), *replayed;
	struct change_outcome outcome = { .error = -EACCES };
	struct journal_record record = { 0 };
	bool ended;

	assert_non_null(failed);
	failed->id = 1;
	fields_add(&failed->base_meta, LABEL, "stored");
	change_encode(failed, &outcome, &record.fields);
	assert_int_equal(change_decode(NULL, &record, &replayed, &ended, &outcome), 0);
	assert_true(ended);
	assert_string_equal(replayed->predecessor, "f");
	assert_true(fields_equal(&replayed->base_meta, &failed->base_meta));
	fields_free(&record.fields);
	change_put(replayed);
	change_put(failed);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_file_that_is_relabelled_and_renamed_costs_one_put),
		TEST(a_loser_is_kept_and_reported_once),
		TEST(a_delete_spares_a_newer_object),
		TEST(a_failed_rename_leaves_its_source),
		TEST(a_rename_cannot_delete_after_its_copy_has_failed),
		TEST(a_write_around_the_queue_spares_the_source_of_a_failed_copy),
		TEST(a_delete_waits_for_a_file_that_is_renamed_after_it),
		TEST(a_failure_is_reported_although_the_name_was_written_again),
		TEST(a_copy_keeps_what_another_client_has_changed),
		cmocka_unit_test(the_record_of_a_failure_has_what_the_next_change_takes_over),
		TEST(a_store_that_cannot_copy_gets_the_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
