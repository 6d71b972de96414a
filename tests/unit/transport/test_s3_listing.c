#include "unit.h"

#include <stdio.h>

#include "s3/request/ops/common.h"
#include "s3/request/ops/listing.h"
#include "transport/xml.h"

#define LISTING(body)                                                                              \
	"<?xml version=\"1.0\"?><ListBucketResult xmlns=\"x\">" body "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define ENCODED "<EncodingType>url</EncodingType>"
#define OBJECT(key) "<Contents><Key>" key "</Key><Size>3</Size><ETag>&quot;e&#34;</ETag></Contents>"
#define TYPE "<content-type>text/plain</content-type>"
#define WITH_META(key, meta)                                                                       \
	"<Contents><UserMetadata>" meta "</UserMetadata><Key>" key "</Key><Size>3</Size></"        \
	"Contents>"

static struct store_req req;
static struct store_page *const page = &req.reply.page;

static int parse(const char *xml)
{
	store_req_fini(&req);
	return s3_parse_listing(xml, strlen(xml), "d/", page);
}

static void objects_and_prefixes_are_merged_in_order(void **state)
{
	assert_int_equal(parse(LISTING(LAST OBJECT("d/") OBJECT("d/a.txt") OBJECT(
				 "d/a0") "<CommonPrefixes><Prefix>d/a/</Prefix></CommonPrefixes>")),
			 0);
	assert_int_equal(page->count, 4);
	assert_string_equal(page->entries[0].name, "");
	assert_string_equal(page->entries[1].object.etag, "e");
	assert_int_equal(page->entries[1].object.size, 3);
	assert_string_equal(page->entries[2].name, "a/");
	assert_null(page->next);
}

static void keys_are_decoded_only_if_the_reply_says_so(void **state)
{
	assert_int_equal(parse(LISTING(LAST OBJECT("d/a+b%2B"))), 0);
	assert_string_equal(page->entries[0].name, "a+b%2B");
	assert_int_equal(parse(LISTING(LAST OBJECT("d/a+b%2B") OBJECT("d/nul%00") ENCODED)), 0);
	assert_int_equal(page->count, 1);
	assert_string_equal(page->entries[0].name, "a b+");
}

static void an_empty_page_can_have_a_next(void **state)
{
	assert_int_equal(
		parse(LISTING(ENCODED "<IsTruncated>true</IsTruncated>"
				      "<NextContinuationToken>a+%20</NextContinuationToken>")),
		0);
	assert_int_equal(page->count, 0);
	assert_string_equal(page->next, "a+%20");
}

static void a_control_character_may_come_as_a_reference(void **state)
{
	assert_int_equal(parse(LISTING("<Prefix>&#x01;</Prefix><IsTruncated>true</IsTruncated>"
				       "<NextContinuationToken>&#x01;&#x0d;&#31;&amp;#2;&#x7f;"
				       "</NextContinuationToken>" OBJECT("d/a&#x1B;b"))),
			 0);
	assert_string_equal(page->next, "\x01\r\x1f&#2;\x7f");
	assert_string_equal(page->entries[0].name, "a\033b");
	assert_int_equal(parse(LISTING(LAST OBJECT("<![CDATA[d/&#x01;]]>"))), 0);
	assert_string_equal(page->entries[0].name, "&#x01;");
	assert_int_equal(parse(LISTING(LAST OBJECT("d/a&#x00;"))), -EBADMSG);
	assert_int_equal(parse(LISTING(LAST OBJECT("d/a&#x01"))), -EBADMSG);
}

static void listed_metadata_has_the_form_of_a_head(void **state)
{
	static const char xml[] = LISTING(
		LAST ENCODED WITH_META("d/a", TYPE "<X-Amz-Meta-Note>a+%20&amp;b</X-Amz-Meta-Note>"
						   "<X-Amz-Meta-Empty/><expires>0</expires>")
			WITH_META("d/nul%00", TYPE) OBJECT("d/b"));

	assert_int_equal(parse(xml), 0);
	assert_int_equal(page->count, 2);
	assert_true(page->entries[0].has_meta);
	assert_int_equal(page->entries[0].meta.count, 3);
	assert_string_equal(page->entries[0].meta.items[1].name, "x-amz-meta-note");
	assert_string_equal(page->entries[0].meta.items[1].value, "a+%20&b");
	assert_false(page->entries[1].has_meta);
}

static void doubtful_metadata_is_left_out_for_that_object_alone(void **state)
{
	static const char *const doubtful[] = {
		"",
		"<mode>33188</mode>",
		TYPE "<Items><Key>X-Amz-Meta-Mode</Key><Value>33188</Value></Items>",
		TYPE "<X-Amz-Meta-A>\uFFFD</X-Amz-Meta-A>",
		TYPE "<X-Amz-Meta-A>a&#10;b</X-Amz-Meta-A>",
		TYPE "<X-Amz-Meta-A>a </X-Amz-Meta-A>",
		TYPE "<X-Amz-Meta-A>1</X-Amz-Meta-A><x-amz-meta-a>2</x-amz-meta-a>",
	};
	char xml[512];

	for (size_t i = 0; i < ARRAY_SIZE(doubtful); i++) {
		snprintf(xml, sizeof(xml),
			 LISTING(LAST WITH_META("d/a", "%s") WITH_META("d/b", TYPE)), doubtful[i]);
		assert_int_equal(parse(xml), 0);
		assert_false(page->entries[0].has_meta);
		assert_int_equal(page->entries[0].meta.count, 0);
		assert_true(page->entries[1].has_meta);
	}
}

static void anything_else_is_no_listing(void **state)
{
	static const char *const bad[] = {
		"",
		"<html>It works!</html>",
		"<ListBucketResult>" LAST OBJECT("d/a"),
		LISTING(OBJECT("d/a")),
		LISTING("<IsTruncated>true</IsTruncated>"),
		LISTING(LAST OBJECT("elsewhere/a")),
		LISTING(LAST "<Contents><Key>d/a</Key></Contents>"),
		LISTING(LAST "<Contents><Key>d/a</Key><Size>-1</Size></Contents>"),
		LISTING(LAST ENCODED OBJECT("d/%zz")),
		"<!DOCTYPE a [<!ENTITY e \"x\">]><ListBucketResult>" LAST "</ListBucketResult>",
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse(bad[i]), -EBADMSG);
}

static void nesting_is_limited(void **state)
{
	struct strbuf xml = { 0 };

	strbuf_puts(&xml, "<ListBucketResult>" LAST);
	for (int i = 0; i < 2 * XML_MAX_DEPTH; i++)
		strbuf_puts(&xml, i < XML_MAX_DEPTH ? "<a>" : "</a>");
	strbuf_puts(&xml, "</ListBucketResult>");
	assert_int_equal(parse(xml.data), -EBADMSG);
	strbuf_free(&xml);
}

static void an_etag_cannot_break_a_header(void **state)
{
	char etag[STORE_ETAG_SIZE];

	assert_int_equal(s3_copy_etag("abc-2", etag), 0);
	assert_string_equal(etag, "abc-2");
	assert_int_equal(s3_copy_etag("\"\"", etag), -EBADMSG);
	assert_int_equal(s3_copy_etag("a\r\nx-amz-acl: public", etag), -EBADMSG);
}

static int free_page(void **state)
{
	store_req_fini(&req);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(objects_and_prefixes_are_merged_in_order),
		cmocka_unit_test(keys_are_decoded_only_if_the_reply_says_so),
		cmocka_unit_test(an_empty_page_can_have_a_next),
		cmocka_unit_test(a_control_character_may_come_as_a_reference),
		cmocka_unit_test(listed_metadata_has_the_form_of_a_head),
		cmocka_unit_test(doubtful_metadata_is_left_out_for_that_object_alone),
		cmocka_unit_test(anything_else_is_no_listing),
		cmocka_unit_test(nesting_is_limited),
		cmocka_unit_test(an_etag_cannot_break_a_header),
	};

	return cmocka_run_group_tests(tests, NULL, free_page);
}
