/*
 * Which HEADs and GETs are sent ahead of a program, and what becomes of their replies.
 *
 * The store answers each HEAD at once, or holds it back. The data cache is faked too.
 */
#include "fake_listing.h"

#include "ns/prefetch/stat_prefetch.h"
#include "wrap.h"

enum {
	FILES = 300
};

static struct fake {
	struct store store;
	unsigned heads[FILES], gets[FILES]; /* how many were sent for each entry */
	int head_result;
	enum {
		GET_SUCCEEDS,
		GET_FAILS,
		GET_IS_DECLINED
	} get_outcome;
	uint64_t bytes_max;
	unsigned hold_from; /* HEADs of this entry and later ones get no answer yet */
	struct store_req *held[FILES];
	size_t held_count;
} fake;

static unsigned number_in(const char *key)
{
	return strtoul(key + strlen("d/"), NULL, 10);
}

static void submit(struct store *store, struct store_req *req)
{
	fake.heads[number_in(req->key)]++;
	req->reply.result = fake.head_result;
	if (number_in(req->key) >= fake.hold_from)
		fake.held[fake.held_count++] = req;
	else
		req->done(req);
}

WRAP(int64_t, clock_now, void)
{
	return now;
}

WRAP(uint64_t, object_prefetch_window, const struct cache *cache)
{
	return fake.bytes_max;
}

WRAP(bool, object_prefetch_start, struct cache *cache, struct object_prefetch *prefetch)
{
	fake.gets[number_in(prefetch->key)]++;
	if (fake.get_outcome == GET_IS_DECLINED)
		return false;
	prefetch->pages = fake.get_outcome == GET_SUCCEEDS ? malloc(1) : NULL;
	prefetch->done(prefetch);
	return true;
}

WRAP(void, object_prefetch_discard, struct version *data)
{
	free(data);
}

/* Inode numbers fall, so that accesses in listing order are never taken to go by number. */
static void list_files(void)
{
	struct listing_page *page = add_page(&dir, 0, FILES, true);

	for (unsigned i = 0; i < FILES; i++)
		page->states[i].number = 10000 - i;
	fake = (struct fake){ .store.submit = submit, .bytes_max = 32 * MIB, .hold_from = FILES };
	listings.store = &fake.store;
}

static void answer_held(void)
{
	for (size_t i = 0; i < fake.held_count; i++)
		fake.held[i]->done(fake.held[i]);
}

static unsigned total(const unsigned counts[FILES])
{
	unsigned sum = 0;

	for (unsigned i = 0; i < FILES; i++)
		sum += counts[i];
	return sum;
}

/* Return: whether the entry's attributes had been prefetched. */
static bool stat_file(unsigned number)
{
	struct head_result head;

	now += MSEC;
	return stat_prefetch_take_head(&listings, &dir, entry_name(number), STAT_UNOPENED_FILE,
				       &head);
}

static void stat_range(unsigned first, unsigned end)
{
	for (unsigned number = first; number < end; number++)
		stat_file(number);
}

/* Look a file up, open it and read it. Return: whether its data had been prefetched. */
static bool read_file(unsigned number)
{
	struct head_result head;
	struct version *data;
	bool prefetched;

	stat_file(number);
	stat_prefetch_take_data(&listings, &dir, entry_name(number), &data, &head);
	stat_prefetch_note_read(&listings, &dir, FILE_SIZE);
	prefetched = data;
	free(data);
	return prefetched;
}

static void read_range(unsigned first, unsigned end)
{
	for (unsigned number = first; number < end; number++)
		read_file(number);
}

static void a_walk_that_stats_gets_one_head_for_each_entry(void **state)
{
	list_files();
	for (unsigned i = 0; i < FILES; i++) {
		assert_int_equal(stat_file(i), i >= 3);
		assert_int_equal(fake.heads[i], i >= 3);
	}
	assert_int_equal(total(fake.gets), 0);
}

/* It takes two reads to tell that the program is reading. */
static void a_walk_that_reads_gets_one_get_for_each_entry(void **state)
{
	list_files();
	for (unsigned i = 0; i < FILES; i++) {
		assert_int_equal(read_file(i), i >= 2);
		assert_int_equal(fake.gets[i], i >= 2);
	}
	assert_int_equal(total(fake.heads), 0);
}

static void a_file_that_is_read_at_random_is_looked_up_by_its_get(void **state)
{
	list_files();
	read_file(200);
	read_file(50);
	read_file(150);
	assert_true(stat_file(100));
	assert_int_equal(fake.gets[100], 1);
	assert_int_equal(total(fake.gets), 2);
	assert_int_equal(total(fake.heads), 0);
}

static void one_access_sends_at_most_eight_requests(void **state)
{
	struct head_result head;
	unsigned before;

	list_files();
	add_page(&other_dir, 0, FILES, true);
	stat_range(0, 50);
	before = total(fake.heads);
	stat_prefetch_take_head(&listings, &other_dir, entry_name(0), STAT_FILE, &head);
	assert_int_equal(total(fake.heads) - before, 8);
}

static void a_request_in_flight_is_not_repeated_and_their_number_is_bounded(void **state)
{
	list_files();
	fake.hold_from = 0;
	for (unsigned first = 0; first < FILES; first += 12)
		stat_range(first, first + 3); /* each of these runs sends eight HEADs */
	stat_file(2);
	answer_held();
	assert_int_equal(total(fake.heads), 128);
	for (unsigned i = 0; i < FILES; i++)
		assert_in_range(fake.heads[i], 0, 1);
}

static void prefetched_data_stays_within_its_budget(void **state)
{
	list_files();
	fake.bytes_max = 5 * FILE_SIZE;
	read_range(0, 50);
	assert_int_equal(fake.gets[54], 1);
	assert_int_equal(fake.gets[55], 0);
}

static void an_expired_head_is_repeated_only_just_ahead_of_the_program(void **state)
{
	list_files();
	stat_range(0, 50);
	now += 600 * MSEC;
	stat_file(50);
	assert_int_equal(fake.heads[52], 1);
	now += 600 * MSEC;
	stat_file(51);
	stat_file(51);
	assert_int_equal(fake.heads[52], 2);
	assert_int_equal(fake.heads[59], 2);
	assert_int_equal(fake.heads[60], 1);
}

static void entries_that_the_program_has_passed_are_not_requested(void **state)
{
	list_files();
	stat_file(15);
	stat_range(10, 13);
	assert_int_equal(fake.heads[14], 1);
	assert_int_equal(fake.heads[15], 0);
}

static void gets_stop_once_the_listed_versions_prove_to_be_gone(void **state)
{
	unsigned before;

	list_files();
	fake.get_outcome = GET_FAILS;
	read_range(0, 5);
	before = total(fake.gets);
	read_range(5, 100);
	assert_int_equal(total(fake.gets), before);
	assert_int_equal(fake.heads[99], 1);
}

static void a_declined_get_becomes_a_head_and_is_not_tried_again(void **state)
{
	list_files();
	fake.get_outcome = GET_IS_DECLINED;
	read_range(0, 100);
	for (unsigned i = 3; i < 100; i++) {
		assert_int_equal(fake.gets[i], 1);
		assert_int_equal(fake.heads[i], 1);
	}
}

static void an_absent_key_is_an_answer_but_an_error_is_not(void **state)
{
	list_files();
	fake.head_result = -ENOENT;
	stat_range(0, 3);
	assert_true(stat_file(3));
	fake.head_result = -EIO;
	stat_range(100, 103);
	assert_false(stat_file(103));
}

/* The sanitizers check that the page lives until its last reply, and no longer. */
static void replies_may_come_after_the_listing_has_been_dropped(void **state)
{
	list_files();
	fake.hold_from = 3;
	stat_range(0, 3);
	listing_clear(&listings, &dir);
	assert_int_equal(fake.held_count, 8);
	answer_held();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTING_TEST(a_walk_that_stats_gets_one_head_for_each_entry),
		LISTING_TEST(a_walk_that_reads_gets_one_get_for_each_entry),
		LISTING_TEST(a_file_that_is_read_at_random_is_looked_up_by_its_get),
		LISTING_TEST(one_access_sends_at_most_eight_requests),
		LISTING_TEST(a_request_in_flight_is_not_repeated_and_their_number_is_bounded),
		LISTING_TEST(prefetched_data_stays_within_its_budget),
		LISTING_TEST(an_expired_head_is_repeated_only_just_ahead_of_the_program),
		LISTING_TEST(entries_that_the_program_has_passed_are_not_requested),
		LISTING_TEST(gets_stop_once_the_listed_versions_prove_to_be_gone),
		LISTING_TEST(a_declined_get_becomes_a_head_and_is_not_tried_again),
		LISTING_TEST(an_absent_key_is_an_answer_but_an_error_is_not),
		LISTING_TEST(replies_may_come_after_the_listing_has_been_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
