/* POSIX attributes in object metadata, in our own format and in those of other tools. */
#include "unit.h"

#include "cache/meta.h"

static struct attrs read_one(const char *name, const char *value, bool is_marker)
{
	struct fields meta = { 0 };
	struct attrs attrs;

	fields_add(&meta, name, value);
	meta_read(&meta, is_marker, &attrs);
	fields_free(&meta);
	return attrs;
}

static void each_tools_mode_is_read(void **state)
{
	static const struct {
		const char *text;
		bool is_marker;
		mode_t mode;
	} cases[] = {
		{ "33188", false, S_IFREG | 0644 },    { "100644", false, S_IFREG | 0644 },
		{ "0104755", false, S_IFREG | 04755 }, { "41471", false, S_IFLNK | 0777 },
		{ "120777", false, S_IFLNK | 0777 },   { "493", true, S_IFDIR | 0755 },
		{ "16877", true, S_IFDIR | 0755 },     { "41777", true, S_IFDIR | 01777 },
		{ "4516", false, S_IFIFO | 0644 },     { "49645", false, S_IFSOCK | 0755 },
		{ "8612", false, S_IFCHR | 0644 },     { "060600", false, S_IFBLK | 0600 },
		{ "4516", true, S_IFDIR | 0644 },      { "030644", false, S_IFREG | 0644 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct attrs attrs =
			read_one(STORE_USER_META "mode", cases[i].text, cases[i].is_marker);

		assert_int_equal(attrs.known, ATTR_MODE);
		assert_int_equal(attrs.type | attrs.mode, cases[i].mode);
	}
}

static void each_tools_time_is_read(void **state)
{
	static const struct {
		const char *text;
		struct timespec time;
	} cases[] = {
		{ "7", { 7, 0 } },
		{ "7.5", { 7, 500000000 } },
		{ "7.000000005", { 7, 5 } },
		{ "7.1234567899", { 7, 123456789 } },
		{ "7000000005ns", { 7, 5 } },
		{ "-7.000000005", { -7, 5 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct attrs attrs = read_one(STORE_USER_META "mtime", cases[i].text, false);

		assert_int_equal(attrs.known, ATTR_MTIME);
		assert_memory_equal(&attrs.mtime, &cases[i].time, sizeof(attrs.mtime));
	}
}

static void nonsense_is_not_an_attribute(void **state)
{
	static const char *const names[] = { STORE_USER_META "mode", STORE_USER_META "uid",
					     STORE_USER_META "mtime", STORE_USER_META "atime",
					     STORE_USER_META "rdev" };
	static const char *const values[] = { "",   "train", "1x", " 1",  "+1",
					      "1.", ".5",    "-",  "1e9", "99999999999999999999" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (size_t j = 0; j < ARRAY_SIZE(values); j++)
			assert_int_equal(read_one(names[i], values[j], false).known, 0);
	assert_int_equal(read_one(names[0], "65536", false).known, 0);
	assert_int_equal(read_one(names[1], "4294967295", false).known, 0);
	assert_int_equal(read_one(STORE_USER_META "--symlink-target", "a%00", false).type, S_IFREG);
}

/* The expected names and values are a stored format, and must not change. */
static void a_change_replaces_other_tools_fields_and_nothing_else(void **state)
{
	const struct attrs attrs = { ATTR_MODE | ATTR_UID | ATTR_MTIME, S_IFREG, 0640, 12,
				     .mtime = { 7, 5 } };
	struct fields meta = { 0 }, expected = { 0 };

	fields_add(&meta, STORE_USER_META "file-permissions", "0100600");
	fields_add(&meta, STORE_USER_META "file-group", "34");
	fields_add(&meta, STORE_USER_META "owner", "alice");
	meta_write(&meta, &attrs);
	fields_add(&expected, STORE_USER_META "file-group", "34");
	fields_add(&expected, STORE_USER_META "owner", "alice");
	fields_add(&expected, STORE_USER_META "mtime", "7.000000005");
	fields_add(&expected, STORE_USER_META "uid", "12");
	fields_add(&expected, STORE_USER_META "mode", "0100640");
	assert_true(fields_equal(&meta, &expected));
	assert_int_equal(store_meta_hash(&meta), store_meta_hash(&expected));
	meta_new_write_id(&meta);
	assert_int_not_equal(store_meta_hash(&meta), store_meta_hash(&expected));
	fields_free(&expected);
	fields_free(&meta);
}

/* Fill the metadata as far as an extended attribute may, and commit it with all times at @time. */
static struct attrs commit_when_full(struct timespec time)
{
	struct attrs attrs = { ~ATTR_DEVICE,   S_IFREG, ALLPERMS, UINT32_MAX - 1,
			       UINT32_MAX - 1, time,	time,	  .atime = time };
	char value[STORE_USER_META_MAX] = { 0 };
	struct fields meta = { 0 };

	memset(value, 'x', sizeof(value) - 1);
	for (size_t len = sizeof(value) - 1; !meta.count || !meta_leaves_room(&meta); len--) {
		value[len] = '\0';
		fields_set(&meta, STORE_USER_META "a", value);
	}
	meta_write(&meta, &attrs);
	meta_new_write_id(&meta);
	assert_non_null(fields_get(&meta, META_WRITE_ID));
	meta_read(&meta, false, &attrs);
	fields_free(&meta);
	return attrs;
}

static void the_reserved_space_fits_all_attributes(void **state)
{
	const unsigned vital = ATTR_MODE | ATTR_UID | ATTR_GID | ATTR_MTIME | ATTR_CTIME;
	const struct timespec far = { -999999999999999, 999999999 };
	const struct timespec longest = { -INT64_MAX, 999999999 };

	assert_int_equal(commit_when_full(far).known, vital | ATTR_ATIME);
	assert_int_equal(commit_when_full(longest).known, vital);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_tools_mode_is_read),
		cmocka_unit_test(each_tools_time_is_read),
		cmocka_unit_test(nonsense_is_not_an_attribute),
		cmocka_unit_test(a_change_replaces_other_tools_fields_and_nothing_else),
		cmocka_unit_test(the_reserved_space_fits_all_attributes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
