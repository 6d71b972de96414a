/* Tests of Range headers, preconditions, the keys that can be paths, and the format of records. */
#include <string.h>

#include "backend/dir/files/key_path.h"
#include "backend/dir/files/xattr_record.h"
#include "unit.h"

static struct s3_error error;

static void ranges_are_clipped_refused_or_ignored(void **state)
{
	static const struct {
		const char *header;
		struct byte_range range;
	} cases[] = {
		{ "bytes=0-0", { 0, 1, true } },
		{ "bytes=3-", { 3, 7, true } },
		{ "bytes=9-18446744073709551615", { 9, 1, true } },
		{ "bytes=-4", { 6, 4, true } },
		{ "bytes=-40", { 0, 10, true } },
		{ NULL, { 0, 10, false } },
		{ "bytes=5-4", { 0, 10, false } },
		{ "bytes=0-1,3-4", { 0, 10, false } },
		{ "lines=1-2", { 0, 10, false } },
	};
	struct byte_range range;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(range_resolve(cases[i].header, 10, &range, &error), 0);
		assert_int_equal(range.first, cases[i].range.first);
		assert_int_equal(range.len, cases[i].range.len);
		assert_int_equal(range.partial, cases[i].range.partial);
	}
	assert_int_equal(range_resolve("bytes=10-", 10, &range, &error), -ERANGE);
	assert_int_equal(range_resolve("bytes=-0", 10, &range, &error), -ERANGE);
	assert_int_equal(range_resolve("bytes=0-0", 0, &range, &error), -ERANGE);
}

static void etags_decide_before_dates(void **state)
{
	static const char before[] = "Thu, 01 Jan 1970 00:00:09 GMT";
	static const char then[] = "Thu, 01 Jan 1970 00:00:10 GMT";
	static const struct object_info info = { .etag = "abc", .mtime = 10 };
	static const struct {
		struct conditional_headers conditions;
		int read, write, create;
	} cases[] = {
		{ { .match = "\"x\", \"abc\"" }, 0, 0, -ENOENT },
		{ { .match = "abc", .unmodified_since = before }, 0, 0, -ENOENT },
		{ { .match = "\"ab\"" }, -ESTALE, -ESTALE, -ENOENT },
		{ { .match = "" }, -ESTALE, -ESTALE, -ENOENT },
		{ { .none_match = "*" }, -EALREADY, -ESTALE, 0 },
		{ { .none_match = "\"x\"", .modified_since = then }, 0, 0, 0 },
		{ { .modified_since = then }, -EALREADY, 0, 0 },
		{ { .modified_since = before }, 0, 0, 0 },
		{ { .unmodified_since = before }, -ESTALE, -ESTALE, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct conditional_headers *conditions = &cases[i].conditions;

		assert_int_equal(preconditions_check_read(conditions, &info, &error),
				 cases[i].read);
		assert_int_equal(preconditions_check_write(conditions, &info, &error),
				 cases[i].write);
		assert_int_equal(preconditions_check_write(conditions, NULL, &error),
				 cases[i].create);
	}
}

static void only_plain_names_make_a_path(void **state)
{
	static const char *const good[] = { "a", "a/", "a/b", "...", ".a/..b/c." };
	static const char *const bad[] = { "/", "/a", "a//b", "a//", ".", "..", "a/../b", "a/./" };

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		assert_null(path_invalid_reason(good[i]));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_non_null(path_invalid_reason(bad[i]));
}

static void records_of_other_versions_or_cut_short_are_refused(void **state)
{
	static const char *const bad[] = { "", "s3rdma 2\n", "s3rdma 1\na:b", "s3rdma 1\na\n" };
	static const char good[] = "s3rdma 1\na:b:c\nempty:\n";
	struct fields record = { 0 };

	assert_int_equal(record_parse(good, strlen(good), &record), 0);
	assert_string_equal(fields_get(&record, "a"), "b:c");
	assert_string_equal(fields_get(&record, "empty"), "");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(record_parse(bad[i], strlen(bad[i]), &record), -EBADMSG);
	fields_free(&record);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ranges_are_clipped_refused_or_ignored),
		cmocka_unit_test(etags_decide_before_dates),
		cmocka_unit_test(only_plain_names_make_a_path),
		cmocka_unit_test(records_of_other_versions_or_cut_short_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
