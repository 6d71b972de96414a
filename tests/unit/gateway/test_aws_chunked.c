/* Tests of the aws-chunked decoder: its framing, and the signatures of chunks and trailers. */
#include <string.h>

#include "s3/request/aws_chunked.h"
#include "unit.h"

static struct strbuf decoded;
static struct s3_error error;

static int collect(void *ctx, const void *data, size_t len)
{
	strbuf_add(&decoded, data, len);
	return 0;
}

static int decode(const char *body, size_t len, size_t piece, struct signature_chain *chain)
{
	struct chunked_decoder decoder = { .chain = chain, .data = collect, .error = &error };
	int ret = 0;

	strbuf_truncate(&decoded, 0);
	for (size_t at = 0; at < len && !ret; at += piece)
		ret = chunked_feed(&decoder, body + at, MIN(piece, len - at));
	if (!ret)
		ret = chunked_finish(&decoder);
	chunked_free(&decoder);
	return ret;
}

static void pieces_of_any_size_give_the_same_bytes(void **state)
{
	static const char body[] = "5\r\nab\r\nc\r\nA\r\n0\r\n\r\n56789\r\n0\r\nname:value\r\n\r\n";

	for (size_t piece = 1; piece < sizeof(body); piece++) {
		assert_int_equal(decode(body, strlen(body), piece, NULL), 0);
		assert_string_equal(decoded.data, "ab\r\nc0\r\n\r\n56789");
	}
}

static void a_body_cut_before_its_last_chunk_is_incomplete(void **state)
{
	static const char body[] = "3\r\nabc\r\n0\r\n";

	for (size_t len = 0; len < strlen(body); len++)
		assert_int_equal(decode(body, len, 1, NULL), -EPROTO);
}

static void bad_framing_is_refused(void **state)
{
	static const char *const bodies[] = {
		"\r\n",		 "x\r\n",
		"-1\r\n",	 "10000000000000000\r\n",
		"1\r\nab\r\n",	 "0\r\na:b\r\nc:d\r\n",
		"0\r\nmore\r\n",
	};
	char endless[2 * CHUNKED_LINE_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		assert_int_equal(decode(bodies[i], strlen(bodies[i]), 1, NULL), -EINVAL);
	memset(endless, '0', sizeof(endless));
	assert_int_equal(decode(endless, sizeof(endless), 1, NULL), -EINVAL);
}

static struct signature_chain example_chain(const char *seed)
{
	struct signature_chain chain = { .time = "20130524T000000Z", .region = "us-east-1" };
	const struct sigv4_scope scope = { chain.time, chain.region, "s3" };

	assert_int_equal(sigv4_key(&scope, "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", chain.key),
			 0);
	stpcpy(chain.last, seed);
	return chain;
}

static void add_chunk(struct strbuf *body, size_t len, const char *signature)
{
	strbuf_printf(body, "%zx;chunk-signature=%s\r\n", len, signature);
	for (size_t i = 0; i < len; i++)
		strbuf_puts(body, "a");
	strbuf_puts(body, len ? "\r\n" : "");
}

/* The values are those of the example in the S3 API reference. */
static void signed_chunks_and_trailer_are_verified(void **state)
{
	const struct signature_chain seed =
		example_chain("106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e");
	struct signature_chain chain = seed;
	struct strbuf body = { 0 };
	size_t unsigned_len;

	add_chunk(&body, 65536, "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2");
	add_chunk(&body, 1024, "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7");
	add_chunk(&body, 0, "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992");
	strbuf_puts(&body, "x-amz-checksum-crc32c:sOO8/Q==\r\n");
	unsigned_len = body.len;
	strbuf_puts(&body,
		    "x-amz-trailer-signature:"
		    "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n\r\n");
	assert_int_equal(decode(body.data, body.len, 1000, &chain), 0);
	assert_int_equal(decoded.len, 66560);

	chain = seed;
	assert_int_equal(decode(body.data, unsigned_len, 1000, &chain), -EINVAL);
	chain = seed;
	body.data[unsigned_len - 8] ^= 1; /* in the trailer */
	assert_int_equal(decode(body.data, body.len, 1000, &chain), -EACCES);
	chain = seed;
	body.data[1000] ^= 1; /* in the first chunk */
	assert_int_equal(decode(body.data, body.len, 1000, &chain), -EACCES);
	assert_int_equal(decoded.len, 65536);
	strbuf_free(&body);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pieces_of_any_size_give_the_same_bytes),
		cmocka_unit_test(a_body_cut_before_its_last_chunk_is_incomplete),
		cmocka_unit_test(bad_framing_is_refused),
		cmocka_unit_test(signed_chunks_and_trailer_are_verified),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
