/* When a directory is listed in the background, from which name, and how that page is used. */
#include "fake_listing.h"

#include <stdio.h>

#include "ns/prefetch/list_prefetch.h"
#include "wrap.h"

static struct store_req *pending; /* the LIST that has been sent and not answered */
static char start_after[32];

static void submit(struct store *store, struct store_req *req)
{
	assert_null(pending);
	pending = req;
	snprintf(start_after, sizeof(start_after), "%s", req->start_after ?: "");
}

WRAP(int64_t, clock_now, void)
{
	return now;
}

/* Answer the LIST with @result. A success is an empty last page. */
static void answer(int result)
{
	struct store_req *req = pending;

	assert_non_null(req);
	pending = NULL;
	req->reply.result = result;
	req->done(req);
}

static bool is_answered_by_cache(unsigned number)
{
	struct listed_name listed;

	return listing_find(&listings, &dir, entry_name(number), &listed);
}

/* Do as a lookup that goes to the store does. Return: whether a LIST is in flight afterwards. */
static bool look_up(unsigned number, enum list_purpose purpose)
{
	static struct store store = { .submit = submit };

	listings.store = &store;
	now += MSEC;
	is_answered_by_cache(number);
	list_prefetch_after_lookup(&listings, &dir, "d/", entry_name(number), purpose);
	return pending;
}

/* Look up falling names. Return: how many it takes to start a LIST, or 0 if 200 are not enough. */
static unsigned lookups_until_list(enum list_purpose purpose)
{
	for (unsigned count = 1; count <= 200; count++)
		if (look_up(9000 - count, purpose))
			return count;
	return 0;
}

static void the_eighth_lookup_lists_the_directory_from_its_start(void **state)
{
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 8);
	assert_string_equal(start_after, "");
	for (int i = 0; i < 20; i++)
		look_up(1, LIST_FOR_STORED_NAMES); /* submit() fails the test on a second LIST */
	answer(0);
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 0);
}

static void nothing_is_listed_without_a_purpose_or_a_ttl(void **state)
{
	assert_int_equal(lookups_until_list(LIST_NOT_USEFUL), 0);
	listings.ttl = 0;
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 0);
}

static void a_pause_cancels_the_earlier_lookups(void **state)
{
	for (unsigned i = 0; i < 7; i++)
		assert_false(look_up(9999 - i, LIST_FOR_STORED_NAMES));
	now += PATTERN_TIMEOUT;
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 8);
	answer(0);
}

static void a_failure_defers_the_next_attempt_even_past_a_pause(void **state)
{
	lookups_until_list(LIST_FOR_STORED_NAMES);
	answer(-EIO);
	now += PATTERN_TIMEOUT;
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 128 + 8);
	answer(0);
}

static void rising_names_are_listed_from_the_current_one(void **state)
{
	for (unsigned i = 1; i <= 8; i++)
		assert_int_equal(look_up(5000 + i, LIST_FOR_STORED_NAMES), i == 8);
	assert_string_equal(start_after, "d/5008");
	answer(0);
}

static void other_names_are_listed_from_the_end_of_the_nearest_page(void **state)
{
	add_page(&dir, 0, 10, false);
	add_page(&dir, 500, 10, false);
	add_page(&dir, 9500, 10, false);
	now += 10 * SEC; /* age does not matter for stored names */
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 8);
	assert_string_equal(start_after, "d/0509");
	answer(0);
}

static void a_stale_page_is_listed_again_for_free_names(void **state)
{
	add_page(&dir, 0, 10, true);
	assert_int_equal(lookups_until_list(LIST_FOR_FREE_NAMES), 0);
	now += LISTING_RECENT;
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 0);
	assert_int_equal(lookups_until_list(LIST_FOR_FREE_NAMES), 1);
	answer(0);
}

static void the_pages_for_unordered_names_are_limited(void **state)
{
	for (unsigned i = 0; i < 4; i++)
		add_page(&dir, i, 1, false);
	assert_int_equal(lookups_until_list(LIST_FOR_FREE_NAMES), 0);
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 1);
	answer(-EIO);
	for (unsigned i = 4; i < 64; i++)
		add_page(&dir, i, 1, false);
	assert_int_equal(lookups_until_list(LIST_FOR_STORED_NAMES), 0);
}

static void a_prefetched_page_shows_a_name_absent_for_a_second_whatever_the_ttl(void **state)
{
	listings.ttl = FOREVER;
	lookups_until_list(LIST_FOR_FREE_NAMES);
	answer(0);
	now += LISTING_RECENT - 1;
	assert_true(is_answered_by_cache(1));
	now += 1;
	assert_false(is_answered_by_cache(1));
}

static void a_page_that_a_program_listed_shows_a_name_absent_at_any_age(void **state)
{
	add_page(&dir, 0, 1, true);
	now += 1000 * SEC;
	assert_true(is_answered_by_cache(1));
}

static void a_new_directory_is_known_to_be_empty_for_a_second(void **state)
{
	listing_add_empty(&listings, &dir, "d/", now);
	assert_true(is_answered_by_cache(1));
	now += LISTING_RECENT;
	assert_false(is_answered_by_cache(1));
	lookups_until_list(LIST_FOR_STORED_NAMES);
	assert_int_equal(listing_cache_size(&listings), 0); /* the stale page has been dropped */
	answer(0);
}

static void a_page_that_comes_after_the_listing_was_cleared_is_discarded(void **state)
{
	lookups_until_list(LIST_FOR_STORED_NAMES);
	listing_clear(&listings, &dir);
	answer(0);
	assert_false(is_answered_by_cache(1));
}

/* Return: where the page starts that a lookup of @number would wait for, or NULL. */
static const char *page_for(unsigned number, enum name_kind expected)
{
	LOCK_GUARD(&listings.lock);
	enum list_purpose purpose;

	return list_plan_for_lookup_locked(&listings, &dir, entry_name(number), expected, now,
					   &purpose);
}

static void find_names(unsigned count)
{
	while (count--)
		list_prefetch_note_found(&listings);
}

static void lookups_elsewhere_pay_for_a_first_page(void **state)
{
	find_names(7);
	assert_null(page_for(1, NAME_ABSENT));
	find_names(1);
	assert_string_equal(page_for(1, NAME_ABSENT), "");
	now += SEC;
	assert_null(page_for(1, NAME_ABSENT));
}

static void an_expired_page_is_renewed_for_a_file_only_if_it_brings_metadata(void **state)
{
	add_page(&dir, 100, 100, true);
	now += SEC;
	find_names(8);
	assert_string_equal(page_for(150, NAME_DIR), "0099");
	assert_null(page_for(150, NAME_FILE));
	LOCK(&listings.lock);
	listings.store_lists_meta = true;
	UNLOCK(&listings.lock);
	assert_string_equal(page_for(150, NAME_FILE), "0099");
	add_page(&dir, 100, 100, true);
	assert_null(page_for(150, NAME_FILE));
}

static void a_renewal_is_paid_for_by_the_entry(void **state)
{
	struct listing_page *page = add_page(&dir, 0, 800, true);

	now += SEC;
	find_names(8);
	LOCK(&listings.lock);
	list_plan_charge_locked(&listings, LIST_FOR_RENEWAL, page);
	UNLOCK(&listings.lock);
	find_names(99);
	assert_null(page_for(1, NAME_DIR));
	find_names(1);
	assert_non_null(page_for(1, NAME_DIR));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTING_TEST(the_eighth_lookup_lists_the_directory_from_its_start),
		LISTING_TEST(nothing_is_listed_without_a_purpose_or_a_ttl),
		LISTING_TEST(a_pause_cancels_the_earlier_lookups),
		LISTING_TEST(a_failure_defers_the_next_attempt_even_past_a_pause),
		LISTING_TEST(rising_names_are_listed_from_the_current_one),
		LISTING_TEST(other_names_are_listed_from_the_end_of_the_nearest_page),
		LISTING_TEST(a_stale_page_is_listed_again_for_free_names),
		LISTING_TEST(the_pages_for_unordered_names_are_limited),
		LISTING_TEST(a_prefetched_page_shows_a_name_absent_for_a_second_whatever_the_ttl),
		LISTING_TEST(a_page_that_a_program_listed_shows_a_name_absent_at_any_age),
		LISTING_TEST(a_new_directory_is_known_to_be_empty_for_a_second),
		LISTING_TEST(a_page_that_comes_after_the_listing_was_cleared_is_discarded),
		LISTING_TEST(lookups_elsewhere_pay_for_a_first_page),
		LISTING_TEST(an_expired_page_is_renewed_for_a_file_only_if_it_brings_metadata),
		LISTING_TEST(a_renewal_is_paid_for_by_the_entry),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
