/* Merging two clients' changes to one object's metadata. */
#include "unit.h"

#include <stdio.h>

#include "cache/meta.h"
#include "cache/xattrs.h"
#include "meta/merge.h"

/* @text is like "mode=1 uid=2". The field "xattr" takes JSON. */
static struct fields meta_of(const char *text)
{
	struct fields meta = { 0 };
	char copy[256], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", text);
	while (rest && *rest) {
		char *value = strsep(&rest, " "), name[64];

		snprintf(name, sizeof(name), STORE_USER_META "%s", strsep(&value, "="));
		fields_add(&meta, name, value);
	}
	if (fields_get(&meta, META_XATTRS)) {
		json_t *packed = xattrs_unpack(&meta);

		assert_int_equal(xattrs_pack(&meta, packed), 0);
		json_decref(packed);
	}
	return meta;
}

static void changes_to_metadata_are_merged(void **state)
{
	static const char *const cases[][4] = {
		/* the base, ours, theirs, and the result */
		{ "mode=1 uid=1", "mode=1 uid=2", "mode=2 uid=1", "mode=2 uid=2" },
		{ "mode=1", "mode=2", "mode=3", "mode=2" },
		{ "a=1 b=1", "a=1", "b=1 c=1", "c=1" },
		{ "s3rdmafs-write=1", "s3rdmafs-write=1", "s3rdmafs-write=2", "s3rdmafs-write=1" },
		{ "", "xattr={\"a\":\"1\"}", "xattr={\"b\":\"2\"}",
		  "xattr={\"a\":\"1\",\"b\":\"2\"}" },
		{ "xattr={\"a\":\"1\",\"b\":\"1\"}", "xattr={\"a\":\"1\"}", "xattr={\"b\":\"1\"}",
		  "" },
		{ "xattr={\"a\":\"1\"}", "xattr={\"a\":\"2\"}", "", "xattr={\"a\":\"2\"}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fields all[4];

		for (size_t j = 0; j < ARRAY_SIZE(all); j++)
			all[j] = meta_of(cases[i][j]);
		assert_int_equal(meta_merge(&all[1], &all[0], &all[2]), 0);
		if (!fields_equal(&all[1], &all[3]))
			fail_msg("case %zu did not give \"%s\"", i, cases[i][3]);
		for (size_t j = 0; j < ARRAY_SIZE(all); j++)
			fields_free(&all[j]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(changes_to_metadata_are_merged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
