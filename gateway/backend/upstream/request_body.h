/*
 * request_body.h: streaming the body of a client's request to the upstream store.
 *
 * The data is sent before its checksums have been verified, and not every store verifies them
 * itself. So the last byte is held back until upstream_body_finish(). If that is never called, the
 * store sees a truncated body and stores nothing.
 *
 * A checksum that the client sent in a trailer is forwarded in a trailer too. For that, the body is
 * framed anew in unsigned aws-chunked chunks.
 */
#pragma once

#include "common/checksum_value.h"
#include "transport/relay.h"

struct upstream_body {
	/* To initialize it, zero it and set these. */
	struct s3_relay_call *relay_call;
	uint64_t size;
	enum checksum_kind trailer; /* the trailer's checksum, or CHECKSUM_NONE */

	/* Private. */
	uint64_t sent;
	char last; /* the byte that is held back */
};

/*
 * If the checksum is sent in a trailer, add the headers that announce the trailer to @headers.
 * Return: the number of bytes that will be sent, including any aws-chunked framing.
 */
uint64_t upstream_body_add_headers(const struct upstream_body *body, struct fields *headers);

/* These return the errors of s3_relay_call_write() and s3_relay_call_finish(). */
int upstream_body_write(struct upstream_body *body, const char *data, size_t len, struct err *err);
int upstream_body_finish(struct upstream_body *body, const struct checksum_value *checksum,
			 struct err *err);
