/*
 * token.h: the headers that name a client's memory, and the replies to them.
 * docs/contributing/formats.md has the text forms.
 *
 * A token is a bearer credential: never log one.
 * The parsers return 0 or -EINVAL.
 */
#pragma once

#include "base/fields.h"
#include "base/net.h"
#include "base/strbuf.h"

#define DC_TOKEN_HEADER "x-amz-rdma-token"
#define RC_TOKEN_HEADER "x-amz-rc-rdma-token"
#define RC_REPLY_HEADER "x-amz-rc-rdma-reply"
#define UCX_TOKEN_HEADER "x-amz-ucx-rdma-token"
#define UCX_REPLY_HEADER "x-amz-ucx-rdma-reply"

/* With an UploadPart, by token or not: where in the object the part is expected to lie. */
#define PART_OFFSET_HEADER "x-s3rdma-part-offset"

/* With an error: the token is not why, and nothing will touch the window on its account. */
#define WINDOW_RELEASED_HEADER "x-s3rdma-window-released"

/* With an error: its code, which the reply to a HEAD has no body for. */
#define ERROR_CODE_HEADER "x-amz-error-code"

struct dc_token {
	uint64_t addr;
	uint32_t len, rkey;
	uint32_t target; /* 24 bits */
	uint16_t lid;
	uint8_t gid[16];
};

void dc_token_format(struct strbuf *sb, const struct dc_token *token);

struct rc_token {
	union net_addr listener;
	uint32_t rkey;
	uint64_t addr, len;
};

void rc_token_format(struct strbuf *sb, const struct rc_token *token);
int rc_token_parse(const char *text, struct rc_token *out);

#define UCX_RKEY_MAX 512
#define UCX_WORKER_MAX 4096

struct ucx_token {
	uint64_t region; /* a worker never gives two registrations the same number */
	uint64_t addr, len;
	size_t rkey_len, worker_len;
	uint8_t rkey[UCX_RKEY_MAX];
	uint8_t worker[UCX_WORKER_MAX];
};

void ucx_token_format(struct strbuf *sb, const struct ucx_token *token);
int ucx_token_parse(const char *text, struct ucx_token *out);

/* A server replies with a status and the number of bytes moved. */
struct token_reply {
	unsigned status;
	uint64_t bytes;
};

/* dc has a header for each, and may leave out the count. Return: -ENOENT if there is no status. */
int dc_reply_parse(const struct fields *headers, struct token_reply *out);

/* rc and ucx have both in one. */
#define TOKEN_REPLY_SIZE 21

void token_reply_format(const struct token_reply *reply, char out[TOKEN_REPLY_SIZE]);
int token_reply_parse(const char *text, struct token_reply *out);
