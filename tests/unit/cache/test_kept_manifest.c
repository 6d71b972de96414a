/* Writing and parsing the manifest of a kept change. */
#include "unit.h"

#include <stdio.h>

#include "cache/kept.h"

static const char manifest[] = "s3rdmafs-unsaved 2\n"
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

/* Parse the manifest above, with the text @old replaced by @new. */
static int parse_edited(const char *old, const char *new, struct kept **out)
{
	const char *at = strstr(manifest, old);
	char text[2 * sizeof(manifest)];

	assert_non_null(at);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - manifest), manifest, new,
		 at + strlen(old));
	*out = kept_create();
	return kept_parse(text, *out);
}

static void a_manifest_reads_back_as_it_was_written(void **state)
{
	struct strbuf again = { 0 };
	struct kept *kept;

	assert_int_equal(parse_edited("", "", &kept), 0);
	assert_string_equal(kept->key, "a b/\n");
	assert_string_equal(fields_get(&kept->meta, "x-amz-meta-note"), "a=b c");
	assert_string_equal(kept->ranges[1].receipt->etag, "e2");
	assert_int_equal(kept_bytes(kept, KEPT_ON_DISK), 5);
	kept_format(kept, &again);
	assert_string_equal(again.data, manifest);
	strbuf_free(&again);
	kept_free(kept);
}

static void a_damaged_manifest_is_refused(void **state)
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
			fail_msg("a manifest with \"%s\" for \"%s\" was accepted", edits[i][1],
				 edits[i][0]);
		kept_free(kept);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_manifest_reads_back_as_it_was_written),
		cmocka_unit_test(a_damaged_manifest_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
