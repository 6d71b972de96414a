/* Tests of the text forms of RDMA tokens, and of the replies to them. */
#include "unit.h"

#include "transport/token.h"

#define RC_IP "00000000000000000000ffffc0000201"
#define WINDOW "00007f0000001000:0000000000100000"
#define UCX_START "1:0000000000000007:" WINDOW

static void a_dc_token_has_81_characters(void **state)
{
	struct dc_token token = { .addr = 0x7f0000001000,
				  .len = MIB,
				  .rkey = 0x1234,
				  .target = 0xabc,
				  .gid = { [10] = 0xff, 0xff, 192, 0, 2, 1 } };
	struct strbuf sb = { 0 };

	dc_token_format(&sb, &token);
	assert_string_equal(sb.data, "00007f0000001000:00100000:00001234:0000:000abc:1:" RC_IP);
	assert_int_equal(sb.len, 81);
	strbuf_free(&sb);
}

static void a_dc_reply_may_lack_its_count(void **state)
{
	static const struct {
		const char *status, *count;
		int result;
		uint64_t bytes;
	} cases[] = {
		{ "206", "4096", 0, 4096 },    { "206", NULL, 0, 7 },
		{ NULL, NULL, -ENOENT, 7 },    { NULL, "5", -ENOENT, 5 },
		{ "2060", NULL, -EINVAL, 7 },  { "ok", NULL, -EINVAL, 7 },
		{ "206", "0x10", -EINVAL, 7 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct token_reply reply = { .bytes = 7 };
		struct fields headers = { 0 };

		if (cases[i].status)
			fields_add(&headers, "X-Amz-Rdma-Reply", cases[i].status);
		if (cases[i].count)
			fields_add(&headers, "x-amz-rdma-bytes-transferred", cases[i].count);
		assert_int_equal(dc_reply_parse(&headers, &reply), cases[i].result);
		assert_int_equal(reply.bytes, cases[i].bytes);
		assert_true(cases[i].result || reply.status == 206);
		fields_free(&headers);
	}
}

static void rc_token_round_trips(void **state)
{
	static const char text[] = RC_IP ":4705:00001234:" WINDOW;
	char ip[INET6_ADDRSTRLEN];
	struct strbuf sb = { 0 };
	struct rc_token token;

	assert_int_equal(rc_token_parse(text, &token), 0);
	net_addr_format(&token.listener, ip);
	assert_string_equal(ip, "192.0.2.1");
	assert_int_equal(net_addr_port(&token.listener), 18181);
	assert_int_equal(token.rkey, 0x1234);
	assert_int_equal(token.addr, 0x7f0000001000);
	assert_int_equal(token.len, MIB);
	rc_token_format(&sb, &token);
	assert_string_equal(sb.data, text);
	assert_int_equal(sb.len, 80);
	strbuf_free(&sb);
}

static void bad_rc_tokens_are_refused(void **state)
{
	static const char *const bad[] = {
		"",
		RC_IP,
		RC_IP ":4705:1234:" WINDOW,
		RC_IP ":4705:00001234:" WINDOW "0",
		RC_IP ":0000:00001234:" WINDOW,
		RC_IP ":4705:00001234:00007f0000001000:0000000000000000",
		RC_IP ":4705:00001234:ffffffffffffffff:0000000000000002",
		"00000000000000000000000000000000:4705:00001234:" WINDOW,
	};
	struct rc_token token;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(rc_token_parse(bad[i], &token), -EINVAL);
}

static void ucx_token_round_trips(void **state)
{
	static const char text[] = UCX_START ":a2V5:d29ya2VyAA==";
	struct strbuf sb = { 0 };
	struct ucx_token token;

	assert_int_equal(ucx_token_parse(text, &token), 0);
	assert_int_equal(token.region, 7);
	assert_int_equal(token.len, MIB);
	assert_int_equal(token.rkey_len, 3);
	assert_int_equal(token.worker_len, 7);
	assert_memory_equal(token.worker, "worker", 7);
	ucx_token_format(&sb, &token);
	assert_string_equal(sb.data, text);
	strbuf_free(&sb);
}

static void bad_ucx_tokens_are_refused(void **state)
{
	static const char *const bad[] = {
		"",
		"2:0000000000000007:" WINDOW ":a2V5:a2V5",
		UCX_START ":a2V5",
		UCX_START "::a2V5",
		UCX_START ":a2V5:a2V5:",
		UCX_START ":a2V:a2V5",
	};
	struct strbuf oversized = { 0 };
	struct ucx_token token;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(ucx_token_parse(bad[i], &token), -EINVAL);
	strbuf_puts(&oversized, UCX_START ":a2V5:");
	for (int i = 0; i <= UCX_WORKER_MAX / 3; i++)
		strbuf_puts(&oversized, "AAAA");
	assert_int_equal(ucx_token_parse(oversized.data, &token), -EINVAL);
	strbuf_free(&oversized);
}

static void replies_round_trip(void **state)
{
	char text[TOKEN_REPLY_SIZE];
	struct token_reply reply;

	token_reply_format(&(struct token_reply){ 206, MIB }, text);
	assert_string_equal(text, "206:0000000000100000");
	assert_int_equal(token_reply_parse(text, &reply), 0);
	assert_int_equal(reply.status, 206);
	assert_int_equal(reply.bytes, MIB);
	assert_int_equal(token_reply_parse("206", &reply), -EINVAL);
	assert_int_equal(token_reply_parse("206:100000", &reply), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_dc_token_has_81_characters),
		cmocka_unit_test(a_dc_reply_may_lack_its_count),
		cmocka_unit_test(rc_token_round_trips),
		cmocka_unit_test(bad_rc_tokens_are_refused),
		cmocka_unit_test(ucx_token_round_trips),
		cmocka_unit_test(bad_ucx_tokens_are_refused),
		cmocka_unit_test(replies_round_trip),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
