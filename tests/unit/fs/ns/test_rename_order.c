/* The order in which a directory's rename copies its files, and which of them wait. */
#include "unit.h"

#include "ns/ops/rename_order.h"

enum {
	FILES_MAX = 16
};

/* A name in @expected is followed by "<" and its scope if the file waits. */
static void expect_order(struct ordered_file *files, size_t count, const char *expected)
{
	struct ordered_file *order[FILES_MAX];
	struct strbuf text = { 0 };

	for (size_t i = 0; i < count; i++)
		order[i] = &files[i];
	rename_order_sort(order, count);
	rename_order_choose_waits(order, count);
	for (size_t i = 0; i < count; i++) {
		strbuf_printf(&text, "%s%s", i ? " " : "", order[i]->name);
		if (order[i]->waits)
			strbuf_printf(&text, "<%.*s", (int)order[i]->scope, order[i]->name);
	}
	assert_string_equal(strbuf_str(&text), expected);
	strbuf_free(&text);
}

static void the_store_s_time_counts_then_the_writer_s_and_then_the_size(void **state)
{
	struct ordered_file files[] = {
		{ "a", GIB, 11, { 10, 2 }, .listed = true },
		{ "b", GIB, 11, { 10, 1 }, .listed = true },
		{ "c", GIB, 11, .listed = true },
		{ "d", 2 * GIB, 11, .listed = true },
		{ "e", GIB, 10, { 99, 0 }, .listed = true },
	};

	expect_order(files, ARRAY_SIZE(files), "e d c b a<");
}

static void our_own_files_keep_their_order(void **state)
{
	struct ordered_file files[] = {
		{ "marker", 1, 12, { 12, 0 }, .listed = true, .own = true },
		{ "changed", GIB, 20, { 10, 0 }, .listed = true, .own = true },
		{ "theirs", GIB, 11, { 11, 0 }, .listed = true },
		{ "unsaved", 1, 0, { 13, 0 }, .listed = false, .own = true },
	};

	expect_order(files, ARRAY_SIZE(files), "theirs changed marker< unsaved");
}

static void the_last_of_each_directory_waits_and_so_do_the_last_small_files(void **state)
{
	struct ordered_file files[] = {
		{ "d/", 0, 0, .listed = true },	   { "d/a", 1, 1, .listed = true },
		{ "d/e/a", 1, 2, .listed = true }, { "d/b", 1, 3, .listed = true },
		{ "a", 1, 4, .listed = true },	   { "b", 1, 5, .listed = true },
		{ "c", GIB, 6, .listed = true },   { "done", 1, 7, .listed = true },
		{ "log", 1, 8, .listed = true },
	};

	expect_order(files, ARRAY_SIZE(files), "d/ d/a d/e/a<d/e/ d/b<d/ a b< c done< log<");
}

static void a_time_that_was_set_is_not_taken_for_that_of_the_write(void **state)
{
	struct attrs attrs = { .known = ATTR_MTIME, .mtime.tv_sec = 1, .ctime.tv_sec = 2 };

	assert_int_equal(rename_order_time_of(&attrs).tv_sec, 1);
	attrs.known |= ATTR_CTIME;
	assert_int_equal(rename_order_time_of(&attrs).tv_sec, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_store_s_time_counts_then_the_writer_s_and_then_the_size),
		cmocka_unit_test(our_own_files_keep_their_order),
		cmocka_unit_test(the_last_of_each_directory_waits_and_so_do_the_last_small_files),
		cmocka_unit_test(a_time_that_was_set_is_not_taken_for_that_of_the_write),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
