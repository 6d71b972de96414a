/* Which entries are predicted after each kind of access, and which are expected to be read. */
#include "fake_listing.h"

#include "ns/prefetch/access_pattern.h"

static struct prefetch_window window;

/* Access an entry a millisecond after the last. Return: how many entries are predicted. */
static size_t access_entry(struct entry_ref ref)
{
	LOCK_GUARD(&listings.lock);

	now += MSEC;
	pattern_note_access_locked(&listings, ref, now);
	pattern_predict_locked(ref, &window);
	return window.count;
}

static size_t touch(struct dir_listing *listing, unsigned number)
{
	return access_entry(find_entry(listing, number));
}

/* Access the entries from @first up to, but not including, @end. Return: the last prediction. */
static size_t touch_range(struct dir_listing *listing, unsigned first, unsigned end, unsigned step)
{
	for (unsigned number = first; number < end; number += step)
		touch(listing, number);
	return window.count;
}

static void note_read(struct dir_listing *listing, uint64_t size)
{
	LOCK_GUARD(&listings.lock);

	pattern_note_read_locked(&listings, listing, size, now);
}

static void read_range(struct dir_listing *listing, unsigned first, unsigned end)
{
	for (unsigned number = first; number < end; number++) {
		touch(listing, number);
		note_read(listing, FILE_SIZE);
	}
}

static bool will_read(struct dir_listing *listing, unsigned number)
{
	struct entry_ref ref = find_entry(listing, number);
	LOCK_GUARD(&listings.lock);

	return pattern_will_read_locked(ref);
}

static bool has_passed(unsigned number)
{
	struct entry_ref ref = find_entry(&dir, number);
	LOCK_GUARD(&listings.lock);

	return pattern_has_passed_locked(ref, now);
}

/* Add a page whose inode numbers fall, so that listing order never looks like number order. */
static struct listing_page *add_files(struct dir_listing *listing, unsigned first, unsigned count)
{
	struct listing_page *page = add_page(listing, first, count, false);

	for (unsigned i = 0; i < count; i++)
		page->states[i].number = 10000 - first - i;
	return page;
}

static void prefetching_starts_at_the_third_entry_and_deepens(void **state)
{
	add_files(&dir, 0, 200);
	assert_int_equal(touch(&dir, 10), 0);
	assert_int_equal(touch(&dir, 11), 0);
	assert_int_equal(touch(&dir, 12), 8);
	assert_int_equal(touch(&dir, 13), 12);
	assert_int_equal(touch_range(&dir, 14, 100, 1), PREFETCH_DEPTH_MAX);
	assert_int_equal(window.requests_max, REQUESTS_PER_ACCESS);
	for (size_t i = 0; i < window.count; i++)
		assert_int_equal(number_of(window.entries[i]), 100 + i);
}

static void repeated_accesses_to_one_entry_count_once(void **state)
{
	add_files(&dir, 0, 100);
	for (int i = 0; i < 10; i++)
		touch_range(&dir, 10, 13, 1);
	assert_int_equal(window.count, 8);
}

static void a_run_may_take_every_fourth_entry_but_not_every_fifth(void **state)
{
	add_files(&dir, 0, 200);
	assert_int_not_equal(touch_range(&dir, 10, 30, 4), 0);
	assert_int_equal(touch_range(&dir, 100, 150, 5), 0);
}

static void two_runs_may_alternate(void **state)
{
	add_files(&dir, 0, 200);
	for (unsigned i = 0; i < 3; i++) {
		assert_int_equal(touch(&dir, 10 + i), i < 2 ? 0 : 8);
		assert_int_equal(touch(&dir, 100 + i), i < 2 ? 0 : 8);
	}
}

static void a_neighbour_that_many_accesses_have_followed_starts_no_run(void **state)
{
	add_files(&dir, 0, 400);
	touch_range(&dir, 10, 12, 1);
	assert_int_equal(touch_range(&dir, 100, 270, 10), 0);
	assert_int_equal(touch(&dir, 12), 0);
}

static void a_pause_ends_a_run(void **state)
{
	add_files(&dir, 0, 100);
	touch_range(&dir, 10, 20, 1);
	now += PATTERN_TIMEOUT - 2 * MSEC;
	assert_int_not_equal(touch(&dir, 20), 0);
	now += PATTERN_TIMEOUT - MSEC;
	assert_int_equal(touch(&dir, 21), 0);
}

static void a_run_carries_on_into_the_next_page(void **state)
{
	add_files(&dir, 0, 50);
	add_files(&dir, 50, 100);
	assert_int_equal(touch_range(&dir, 0, 48, 1), 2);
	touch_range(&dir, 48, 50, 1);
	assert_int_equal(touch(&dir, 50), PREFETCH_DEPTH_MAX);
}

static void a_run_carries_on_into_the_next_directory_unless_there_is_a_pause(void **state)
{
	add_files(&dir, 0, 100);
	add_files(&other_dir, 0, 100);
	touch_range(&dir, 0, 30, 1);
	assert_int_equal(touch(&other_dir, 0), PREFETCH_DEPTH_MAX);
	now += PATTERN_TIMEOUT;
	assert_int_equal(touch(&dir, 0), 0);
}

/* In the pages of add_files(), going backwards is going by rising inode number. */
static void access_by_inode_number_is_predicted_at_every_eighth_access(void **state)
{
	add_files(&dir, 0, 100);
	add_files(&dir, 100, 100);
	for (unsigned count = 1; count <= 30; count++) {
		unsigned number = 140 - count;

		assert_int_equal(touch(&dir, number), count % 8 == 6 ? PREFETCH_DEPTH_MAX : 0);
		for (size_t i = 0; i < window.count; i++)
			assert_int_equal(number_of(window.entries[i]), number - 1 - i);
	}
	assert_int_equal(window.requests_max, 8 * REQUESTS_PER_ACCESS);
}

static void access_by_inode_number_carries_on_into_the_next_directory(void **state)
{
	add_files(&dir, 0, 100);
	add_files(&other_dir, 0, 20);
	for (unsigned number = 99; number > 90; number--)
		touch(&dir, number);
	assert_int_equal(touch(&other_dir, 19), 19);
}

static void a_program_that_stats_only_possible_links_gets_only_those(void **state)
{
	struct listing_page *page = add_files(&dir, 0, 200);

	for (unsigned i = 0; i < 200; i += 10)
		page->entries[i].object.size = 10;
	assert_int_equal(touch_range(&dir, 10, 40, 10), 8);
	for (size_t i = 0; i < window.count; i++)
		assert_int_equal(number_of(window.entries[i]), 40 + 10 * i);
}

static void files_are_expected_to_be_read_only_while_reads_go_on(void **state)
{
	add_files(&dir, 0, 200);
	touch_range(&dir, 0, 10, 1);
	assert_false(will_read(&dir, 199));
	for (unsigned number = 10; number < 50; number += 2) { /* half of the entries is enough */
		touch(&dir, number);
		read_range(&dir, number + 1, number + 2);
		assert_true(will_read(&dir, 199));
	}
	read_range(&dir, 50, 150);
	touch_range(&dir, 150, 180, 1);
	assert_true(will_read(&dir, 199));
	touch(&dir, 180);
	assert_false(will_read(&dir, 199));
}

static void only_files_like_those_that_were_read_are_expected_to_be_read(void **state)
{
	static const struct {
		uint64_t read, largest_expected;
	} cases[] = { { 100, 64 * KIB }, { 100 * KIB, 800 * KIB }, { 2 * MIB, FILE_WHOLE_MAX } };
	struct store_object *object = &add_files(&dir, 0, 1)->entries[0].object;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		note_read(&dir, cases[i].read);
		object->size = cases[i].largest_expected;
		assert_true(will_read(&dir, 0));
		object->size++;
		assert_false(will_read(&dir, 0));
	}
	object->size = 0;
	assert_false(will_read(&dir, 0));
	*object = (struct store_object){ .size = 1, .etag = "" };
	assert_false(will_read(&dir, 0));
}

static void the_size_of_a_large_read_is_forgotten_gradually(void **state)
{
	add_files(&dir, 0, 1)->entries[0].object.size = MIB;
	note_read(&dir, MIB);
	for (int i = 1; i <= 100; i++) {
		note_read(&dir, KIB);
		if (i == 10 || i == 100)
			assert_int_equal(will_read(&dir, 0), i == 10);
	}
}

static void reading_carries_on_into_the_next_directory_for_one_entry(void **state)
{
	add_files(&dir, 0, 100);
	add_files(&other_dir, 0, 100);
	read_range(&dir, 0, 50);
	touch(&other_dir, 0);
	assert_true(will_read(&other_dir, 99));
	touch(&other_dir, 1);
	assert_false(will_read(&other_dir, 99));
}

/* As tar does: it reads a subdirectory, stats the next one in the parent, and reads that. */
static void a_stat_in_the_parent_does_not_end_the_reading(void **state)
{
	struct dir_listing parent = { 0 };

	add_files(&parent, 0, 10);
	add_files(&dir, 0, 20);
	add_files(&other_dir, 0, 20);
	touch(&parent, 0);
	read_range(&dir, 0, 20);
	touch(&parent, 1);
	touch(&other_dir, 0);
	assert_true(will_read(&other_dir, 19));
	listing_clear(&listings, &parent);
}

static void an_entry_counts_as_passed_until_a_new_pass_begins(void **state)
{
	add_files(&dir, 0, 100);
	touch_range(&dir, 0, 20, 1);
	now += 10 * SEC;
	touch(&dir, 20);
	assert_true(has_passed(5));
	assert_false(has_passed(21));
	touch(&dir, 0);
	assert_false(has_passed(5));
	assert_true(has_passed(0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTING_TEST(prefetching_starts_at_the_third_entry_and_deepens),
		LISTING_TEST(repeated_accesses_to_one_entry_count_once),
		LISTING_TEST(a_run_may_take_every_fourth_entry_but_not_every_fifth),
		LISTING_TEST(two_runs_may_alternate),
		LISTING_TEST(a_neighbour_that_many_accesses_have_followed_starts_no_run),
		LISTING_TEST(a_pause_ends_a_run),
		LISTING_TEST(a_run_carries_on_into_the_next_page),
		LISTING_TEST(a_run_carries_on_into_the_next_directory_unless_there_is_a_pause),
		LISTING_TEST(access_by_inode_number_is_predicted_at_every_eighth_access),
		LISTING_TEST(access_by_inode_number_carries_on_into_the_next_directory),
		LISTING_TEST(a_program_that_stats_only_possible_links_gets_only_those),
		LISTING_TEST(files_are_expected_to_be_read_only_while_reads_go_on),
		LISTING_TEST(only_files_like_those_that_were_read_are_expected_to_be_read),
		LISTING_TEST(the_size_of_a_large_read_is_forgotten_gradually),
		LISTING_TEST(reading_carries_on_into_the_next_directory_for_one_entry),
		LISTING_TEST(a_stat_in_the_parent_does_not_end_the_reading),
		LISTING_TEST(an_entry_counts_as_passed_until_a_new_pass_begins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
