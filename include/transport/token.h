/*
 * token.h: formats and parses RDMA tokens, and the replies to them.
 *
 * A token is a request header that names a range of the client's memory, the "window". Each fabric
 * has its own kind, and docs/contributing/formats.md describes them.
 *
 * Whoever has a token can access that memory, so never log one. The parsers return 0 or -EINVAL.
 */
#pragma once

#include "base/fields.h"
#include "base/net.h"
#include "base/shared_segment.h"
#include "base/strbuf.h"

#define DC_TOKEN_HEADER "x-amz-rdma-token"
#define RC_TOKEN_HEADER "x-amz-rc-rdma-token"
#define RC_REPLY_HEADER "x-amz-rc-rdma-reply"
#define UCX_TOKEN_HEADER "x-amz-ucx-rdma-token"
#define UCX_REPLY_HEADER "x-amz-ucx-rdma-reply"

/* Sent with every UploadPart: the offset that the part is expected to have in the object. */
#define PART_OFFSET_HEADER "x-s3rdma-part-offset"

/*
 * A gateway that serves a directory sends this with each ListObjectsV2 and RenameObject. It says
 * that renames, and copies of an object onto itself, move no bytes.
 */
#define RENAMES_HEADER "x-s3rdma-renames"

/* May be sent with a RenameObject: the content type that the object has under its new key. */
#define NEW_TYPE_HEADER "x-s3rdma-content-type"

/*
 * May be sent with a CompleteMultipartUpload or a RenameObject, to have the gateway compare the new
 * bytes with those that the key holds. If they are equal, a renamed file takes that object's ETag,
 * and an upload that fails its precondition gets the ETag in SAME_AS_HEADER.
 */
#define COMPARE_HEADER "x-s3rdma-compare"
#define SAME_AS_HEADER "x-s3rdma-same-as"

/*
 * Says that no transfer for the token is or will be in flight. The client may then reuse the window
 * without a fence (revoking the token's access). It comes with an error that the token did not
 * cause, or with the body of a GET whose token was declined.
 */
#define WINDOW_RELEASED_HEADER "x-s3rdma-window-released"

/*
 * Sent with an error reply: the S3 error code, since the reply to a HEAD has no body to carry it.
 */
#define ERROR_CODE_HEADER "x-amz-error-code"

struct dc_token {
	uint64_t addr;
	uint32_t len, rkey;
	uint32_t target; /* the QP number of the DC target (24 bits) */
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
	uint64_t region; /* identifies the registered block; a worker never reuses an id */
	uint64_t addr, len;
	size_t rkey_len, worker_len;
	uint8_t rkey[UCX_RKEY_MAX];
	uint8_t worker[UCX_WORKER_MAX];
};

void ucx_token_format(struct strbuf *sb, const struct ucx_token *token);
int ucx_token_parse(const char *text, struct ucx_token *out);

/*
 * Version 2 of the ucx token, for a program's buffer on the gateway's own host. UCX can share only
 * memory that it has allocated itself, so this token names the segment directly.
 */
struct segment_token {
	struct segment_name segment;
	uint64_t offset, len;
};

void segment_token_format(struct strbuf *sb, const struct segment_token *token);
int segment_token_parse(const char *text, struct segment_token *out);

/* A server replies with a status and the number of bytes moved. */
struct token_reply {
	unsigned status;
	uint64_t bytes;
};

/*
 * A dc server sends the status and the byte count in separate headers. It may omit the count, and
 * @out->bytes is then left unchanged. Return: -ENOENT if there is no status.
 */
int dc_reply_parse(const struct fields *headers, struct token_reply *out);

/* An rc or ucx server sends the status and the byte count in one header, as STATUS:BYTES. */
#define TOKEN_REPLY_SIZE 21

void token_reply_format(const struct token_reply *reply, char out[TOKEN_REPLY_SIZE]);
int token_reply_parse(const char *text, struct token_reply *out);
