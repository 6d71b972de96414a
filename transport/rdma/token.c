#include "transport/token.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/parse.h"
#include "base/text.h"

#define UCX_TOKEN_VERSION "1:"
#define SEGMENT_TOKEN_VERSION "2:"

/*
 * Each take_*() function consumes the next piece of a token. On a syntax error it sets *@text to
 * NULL, after which later calls do nothing, so the caller checks only once, with at_end().
 */
static uint64_t take_number(const char **text, size_t digits, unsigned base)
{
	uint64_t value = 0;

	if (*text)
		*text = parse_digits(*text, digits, base, &value) ? NULL : *text + digits;
	return value;
}

static void take_colon(const char **text)
{
	if (*text)
		*text = skip_prefix(*text, ":");
}

static uint64_t take_hex_field(const char **text, size_t digits)
{
	take_colon(text);
	return take_number(text, digits, 16);
}

static size_t take_base64_field(const char **text, uint8_t *out, size_t room)
{
	size_t len;
	ssize_t size;

	take_colon(text);
	if (!*text)
		return 0;
	len = strcspn(*text, ":");
	size = base64_decode(*text, len, out, room);
	*text = size < 0 ? NULL : *text + len;
	return MAX(size, 0);
}

static bool at_end(const char *text)
{
	return text && !*text;
}

static bool window_valid(uint64_t addr, uint64_t len)
{
	return len && addr <= UINT64_MAX - len;
}

void dc_token_format(struct strbuf *sb, const struct dc_token *token)
{
	char gid[HEX_SIZE(sizeof(token->gid))];

	hex_encode(token->gid, sizeof(token->gid), gid);
	strbuf_printf(sb, "%016" PRIx64 ":%08" PRIx32 ":%08" PRIx32 ":%04x:%06" PRIx32 ":1:%s",
		      token->addr, token->len, token->rkey, token->lid, token->target, gid);
}

int dc_reply_parse(const struct fields *headers, struct token_reply *out)
{
	const char *status = fields_get(headers, "x-amz-rdma-reply");
	const char *count = fields_get(headers, "x-amz-rdma-bytes-transferred");

	if (!count)
		count = fields_get(headers, "x-amz-rdma-bytes"); /* the header's older name */
	if (count && parse_u64(count, &out->bytes))
		return -EINVAL;
	if (!status)
		return -ENOENT;
	out->status = take_number(&status, 3, 10);
	return at_end(status) ? 0 : -EINVAL;
}

void rc_token_format(struct strbuf *sb, const struct rc_token *token)
{
	uint8_t ip[16];
	char ip_hex[HEX_SIZE(sizeof(ip))];

	net_addr_pack(&token->listener, ip);
	hex_encode(ip, sizeof(ip), ip_hex);
	strbuf_printf(sb, "%s:%04x:%08" PRIx32 ":%016" PRIx64 ":%016" PRIx64, ip_hex,
		      net_addr_port(&token->listener), token->rkey, token->addr, token->len);
}

int rc_token_parse(const char *text, struct rc_token *out)
{
	uint64_t ip[2];
	uint16_t port;

	ip[0] = htobe64(take_number(&text, 16, 16));
	ip[1] = htobe64(take_number(&text, 16, 16));
	port = take_hex_field(&text, 4);
	out->rkey = take_hex_field(&text, 8);
	out->addr = take_hex_field(&text, 16);
	out->len = take_hex_field(&text, 16);
	if (!at_end(text) || !(ip[0] | ip[1]) || !port || !window_valid(out->addr, out->len))
		return -EINVAL;
	net_addr_unpack((const uint8_t *)ip, port, &out->listener);
	return 0;
}

void ucx_token_format(struct strbuf *sb, const struct ucx_token *token)
{
	char rkey[BASE64_SIZE(UCX_RKEY_MAX)], worker[BASE64_SIZE(UCX_WORKER_MAX)];

	base64_encode(token->rkey, token->rkey_len, rkey);
	base64_encode(token->worker, token->worker_len, worker);
	strbuf_printf(sb, UCX_TOKEN_VERSION "%016" PRIx64 ":%016" PRIx64 ":%016" PRIx64 ":%s:%s",
		      token->region, token->addr, token->len, rkey, worker);
}

int ucx_token_parse(const char *text, struct ucx_token *out)
{
	text = skip_prefix(text, UCX_TOKEN_VERSION);
	out->region = take_number(&text, 16, 16);
	out->addr = take_hex_field(&text, 16);
	out->len = take_hex_field(&text, 16);
	out->rkey_len = take_base64_field(&text, out->rkey, sizeof(out->rkey));
	out->worker_len = take_base64_field(&text, out->worker, sizeof(out->worker));
	if (!at_end(text) || !out->rkey_len || !out->worker_len ||
	    !window_valid(out->addr, out->len))
		return -EINVAL;
	return 0;
}

void segment_token_format(struct strbuf *sb, const struct segment_token *token)
{
	strbuf_printf(
		sb, SEGMENT_TOKEN_VERSION "%08" PRIx64 ":%016" PRIx64 ":%016" PRIx64 ":%016" PRIx64,
		token->segment.id, token->segment.secret, token->offset, token->len);
}

int segment_token_parse(const char *text, struct segment_token *out)
{
	text = skip_prefix(text, SEGMENT_TOKEN_VERSION);
	out->segment.id = take_number(&text, 8, 16);
	out->segment.secret = take_hex_field(&text, 16);
	out->offset = take_hex_field(&text, 16);
	out->len = take_hex_field(&text, 16);
	return at_end(text) && window_valid(out->offset, out->len) ? 0 : -EINVAL;
}

void token_reply_format(const struct token_reply *reply, char out[TOKEN_REPLY_SIZE])
{
	snprintf(out, TOKEN_REPLY_SIZE, "%03u:%016" PRIx64, reply->status % 1000, reply->bytes);
}

int token_reply_parse(const char *text, struct token_reply *out)
{
	out->status = take_number(&text, 3, 10);
	out->bytes = take_hex_field(&text, 16);
	return at_end(text) ? 0 : -EINVAL;
}
