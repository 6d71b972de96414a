/* The first three requests, and the keys, are the examples in AWS's documentation of SigV4. */
#include "unit.h"

#include "base/util.h"
#include "transport/sigv4.h"

#define SECRET "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"

static const struct sigv4_scope scope = { "20130524T000000Z", "us-east-1", "s3" };

struct example {
	const char *method, *key, *body;
	const char *query[5], *headers[7]; /* names and values, up to a NULL */
};

static void add_pairs(struct fields *list, const char *const *pairs)
{
	for (; *pairs; pairs += 2)
		fields_add(list, pairs[0], pairs[1]);
}

static void authorize(const struct example *example, struct strbuf *out)
{
	struct fields query = { 0 }, headers = { 0 };
	struct strbuf path = { 0 };
	char hash[SIGV4_HEX_SIZE];

	assert_int_equal(sigv4_hash(example->body, strlen(example->body), hash), 0);
	uri_encode_path(&path, example->key);
	add_pairs(&query, example->query);
	fields_add(&headers, "x-amz-date", scope.time);
	fields_add(&headers, "Host", "examplebucket.s3.amazonaws.com");
	add_pairs(&headers, example->headers);
	fields_add(&headers, "x-amz-content-sha256", hash);
	assert_int_equal(
		sigv4_authorization(out,
				    &(struct sigv4_request){ scope, example->method, path.data,
							     &query, &headers, hash },
				    "AKIAIOSFODNN7EXAMPLE", SECRET),
		0);
	fields_free(&headers);
	fields_free(&query);
	strbuf_free(&path);
}

static void expect_authorization(struct example example, const char *part)
{
	struct strbuf value = { 0 };

	authorize(&example, &value);
	assert_contains(value.data, part);
	strbuf_free(&value);
}

static void signing_key(void **state)
{
	uint8_t key[SIGV4_KEY_SIZE];
	char hex[SIGV4_HEX_SIZE];

	assert_int_equal(sigv4_key(&scope, SECRET, key), 0);
	hex_encode(key, sizeof(key), hex);
	assert_string_equal(hex,
			    "dbb893acc010964918f1fd433add87c70e8b0db6be30c1fbeafefa5ec6ba8378");
}

/* Each row differs from the example in one input, and long inputs differ only at their ends. */
static void a_remembered_key_serves_only_its_own_inputs(void **state)
{
	const struct {
		struct sigv4_scope scope;
		const char *secret;
	} rows[] = {
		{ { "20130525T000000Z", scope.region, scope.service }, SECRET },
		{ { scope.time, "us-east-2", scope.service }, SECRET },
		{ { scope.time, scope.region, "sts" }, SECRET },
		{ scope, SECRET "1" },
		{ scope, SECRET SECRET "1" },
		{ scope, SECRET SECRET "2" },
	};
	uint8_t first[SIGV4_KEY_SIZE], again[SIGV4_KEY_SIZE], other[SIGV4_KEY_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		signing_key(state);
		assert_int_equal(sigv4_key(&rows[i].scope, rows[i].secret, first), 0);
		assert_int_equal(sigv4_key(&rows[i].scope, rows[i].secret, again), 0);
		assert_memory_equal(first, again, SIGV4_KEY_SIZE);
		assert_int_equal(sigv4_key(&scope, SECRET SECRET "3", other), 0);
		assert_memory_not_equal(first, other, SIGV4_KEY_SIZE);
		assert_int_equal(sigv4_key(&rows[i].scope, rows[i].secret, again), 0);
		assert_memory_equal(first, again, SIGV4_KEY_SIZE);
		signing_key(state);
	}
}

static void ranged_get(void **state)
{
	expect_authorization(
		(struct example){ "GET", "/test.txt", "", .headers = { "Range", "bytes=0-9" } },
		"AWS4-HMAC-SHA256 "
		"Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
		"SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
		"Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void put_with_a_body(void **state)
{
	expect_authorization(
		(struct example){ "PUT", "/test$file.text", "Welcome to Amazon S3.",
				  .headers = { "x-amz-storage-class", "REDUCED_REDUNDANCY", "Date",
					       "  Fri, 24 May   2013 00:00:00 GMT " } },
		"=98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
}

static void query_is_sorted(void **state)
{
	expect_authorization(
		(struct example){ "GET", "/", "", .query = { "prefix", "J", "max-keys", "2" } },
		"=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void path_is_encoded_once_and_not_normalised(void **state)
{
	expect_authorization((struct example){ "POST", "/a b+c//../\xc3\xa9~%.txt", "",
					       .query = { "uploads", "" } },
			     "=a7c6e1ecef23e809029e1c7db23f0cc6a6d0be736a66ec088bae7b7da88efc56");
}

static void headers_sort_by_name_alone(void **state)
{
	expect_authorization(
		(struct example){ "GET", "/", "", .headers = { "a-b", "1", "a", "2", "A", "3" } },
		"SignedHeaders=a;a-b;host;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signing_key),
		cmocka_unit_test(a_remembered_key_serves_only_its_own_inputs),
		cmocka_unit_test(ranged_get),
		cmocka_unit_test(put_with_a_body),
		cmocka_unit_test(query_is_sorted),
		cmocka_unit_test(path_is_encoded_once_and_not_normalised),
		cmocka_unit_test(headers_sort_by_name_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
