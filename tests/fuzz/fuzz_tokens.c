/*
 * Fuzzes RDMA tokens, the replies to them, and the gateway's check of a UCX address and remote key.
 *
 * Every parser gets the whole input. If one accepts it, formatting the result must give the same
 * text again.
 */
#include "fuzz.h"

#include "base/text.h"
#include "rdma/ucx/token_check.h"

static void require_window(uint64_t addr, uint64_t len)
{
	require(len > 0 && addr + len > addr);
}

static void try_rc(const char *text)
{
	struct strbuf written = { 0 };
	struct rc_token token;

	if (rc_token_parse(text, &token))
		return;
	require_window(token.addr, token.len);
	require(net_addr_port(&token.listener) != 0);
	rc_token_format(&written, &token);
	require(strcasecmp(written.data, text) == 0);
	strbuf_free(&written);
}

/*
 * Walk the remote key as UCX will, in a buffer of its exact size so that any overread is reported.
 */
static void try_token_check(const struct ucx_token *token)
{
	uint8_t *key;
	uint64_t domains;
	size_t at = sizeof(domains) + 1;
	struct err err;

	if (ucx_check_token(token, &err))
		return;
	key = malloc(token->rkey_len);
	require(key);
	memcpy(key, token->rkey, token->rkey_len);
	memcpy(&domains, key, sizeof(domains));
	for (int left = __builtin_popcountll(domains); left; left--)
		at += 1 + key[at];
	require(at <= token->rkey_len);
	require((token->worker[0] & 0x0f) <= 1);
	free(key);
}

static void try_ucx(const char *text)
{
	struct strbuf written = { 0 };
	struct ucx_token token;

	if (ucx_token_parse(text, &token))
		return;
	require_window(token.addr, token.len);
	require(token.rkey_len > 0 && token.rkey_len <= UCX_RKEY_MAX);
	require(token.worker_len > 0 && token.worker_len <= UCX_WORKER_MAX);
	ucx_token_format(&written, &token);
	require(strcasecmp(written.data, text) == 0);
	strbuf_free(&written);
	try_token_check(&token);
}

static void try_segment(const char *text)
{
	struct strbuf written = { 0 };
	struct segment_token token;

	if (segment_token_parse(text, &token))
		return;
	require_window(token.offset, token.len);
	segment_token_format(&written, &token);
	require(strcasecmp(written.data, text) == 0);
	strbuf_free(&written);
}

/* Format a token and parse it back. The input is a one-byte worker address, then a remote key. */
static void try_ucx_bytes(struct input input)
{
	struct ucx_token token = { .len = 1, .worker_len = 1 }, read;
	struct strbuf written = { 0 };

	if (input.len < 2 || input.len > 1 + UCX_RKEY_MAX)
		return;
	token.worker[0] = input.data[0];
	token.rkey_len = input.len - 1;
	memcpy(token.rkey, input.data + 1, token.rkey_len);
	ucx_token_format(&written, &token);
	require(ucx_token_parse(written.data, &read) == 0);
	require(read.rkey_len == token.rkey_len && !memcmp(read.rkey, token.rkey, read.rkey_len));
	strbuf_free(&written);
	try_token_check(&read);
}

static void try_reply(const char *text)
{
	char written[TOKEN_REPLY_SIZE];
	struct token_reply reply;

	if (token_reply_parse(text, &reply))
		return;
	token_reply_format(&reply, written);
	require(strcasecmp(written, text) == 0);
}

static bool is_number(const char *text, uint64_t value)
{
	return *text && !text[strspn(text, "0123456789")] && strtoull(text, NULL, 10) == value;
}

static void try_dc_reply(struct input input)
{
	const uint64_t untouched = 12345;
	struct token_reply reply = { .bytes = untouched };
	struct fields headers = { 0 };
	const char *status, *count;
	int ret;

	take_fields(&input, &headers);
	status = fields_get(&headers, "x-amz-rdma-reply");
	count = fields_get(&headers, "x-amz-rdma-bytes-transferred")
			?: fields_get(&headers, "x-amz-rdma-bytes");
	ret = dc_reply_parse(&headers, &reply);
	require(ret == -EINVAL || ret == (status ? 0 : -ENOENT));
	if (ret != -EINVAL)
		require(count ? is_number(count, reply.bytes) : reply.bytes == untouched);
	if (!ret)
		require(strlen(status) == 3 && is_number(status, reply.status));
	fields_free(&headers);
}

void fuzz_one(struct input input)
{
	char *text = text_of(input);

	try_rc(text);
	try_ucx(text);
	try_segment(text);
	try_ucx_bytes(input);
	try_reply(text);
	try_dc_reply(input);
	free(text);
}
