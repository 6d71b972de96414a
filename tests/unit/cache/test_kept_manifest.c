/* The note of a kept change, and the joining of two nodes' changes to metadata. */
#include "unit.h"

#include <stdio.h>

#include "cache/kept.h"
#include "cache/meta.h"
#include "cache/xattrs.h"
#include "meta/merge.h"

static const char note[] = "s3rdmafs-unsaved 2\n"
			   "origin 8%3Ahttp%3A//h/bucket/\n"
			   "key a%20b/%0A\n"
			   "size 40\n"
			   "time 1700000000000000001\n"
			   "cause outage\n"
			   "error HTTP%20500\n"
			   "base e1\n"
			   "base-size 30\n"
			   "base-meta x-amz-meta-mode=0100644\n"
			   "meta x-amz-meta-note=a%3Db%20c\n"
			   "meta x-amz-meta-empty=\n"
			   "upload id%2B1\n"
			   "part-size 10\n"
			   "will-copy 1\n"
			   "meta-outdated 0\n"
			   "unchanged 0 10\n"
			   "uploaded 10 10 e2 \n"
			   "kept 20 5\n"
			   "lost 25 5\n"
			   "zeros 30 10\n";

/* Parse the note with @old replaced by @new. */
static int parse_edited(const char *old, const char *new, struct kept **out)
{
	const char *at = strstr(note, old);
	char text[2 * sizeof(note)];

	assert_non_null(at);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - note), note, new, at + strlen(old));
	*out = kept_create();
	return kept_parse(text, *out);
}

static void a_note_reads_back_as_it_was_written(void **state)
{
	struct strbuf again = { 0 };
	struct kept *kept;

	assert_int_equal(parse_edited("", "", &kept), 0);
	assert_string_equal(kept->key, "a b/\n");
	assert_string_equal(fields_get(&kept->meta, "x-amz-meta-note"), "a=b c");
	assert_string_equal(kept->ranges[1].receipt->etag, "e2");
	assert_int_equal(kept_bytes(kept, KEPT_ON_DISK), 5);
	kept_format(kept, &again);
	assert_string_equal(again.data, note);
	strbuf_free(&again);
	kept_free(kept);
}

static void a_damaged_note_is_refused(void **state)
{
	static const char *const edits[][2] = {
		{ "zeros 30 10\n", "zeros 30 10" },
		{ "zeros 30 10\n", "" },
		{ "kept 20 5", "kept 21 4" },
		{ "kept 20 5", "kept 20 18446744073709551615" },
		{ "upload id%2B1\n", "" },
		{ "upload id%2B1\n", "upload \n" },
		{ "base e1\n", "" },
		{ "key a", "key b\nkey a" },
		{ "key a", "key %00" },
		{ "cause outage", "cause other" },
		{ "will-copy 1", "will-copy" },
		{ "=a%3Db", "=a%0Ab" },
		{ "s3rdmafs-unsaved", "something" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
		struct kept *kept;

		if (parse_edited(edits[i][0], edits[i][1], &kept) != -EBADMSG)
			fail_msg("a note with \"%s\" for \"%s\" was taken", edits[i][1],
				 edits[i][0]);
		kept_free(kept);
	}
}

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

static void changes_to_metadata_are_joined(void **state)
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
		cmocka_unit_test(a_note_reads_back_as_it_was_written),
		cmocka_unit_test(a_damaged_note_is_refused),
		cmocka_unit_test(changes_to_metadata_are_joined),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
