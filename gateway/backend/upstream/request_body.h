/*
 * body.h: a request's bytes on their way upstream.
 *
 * They come before they are verified, and not every store checks them. So the last one is held back
 * until the finish: without it the store has a short body, and keeps nothing.
 *
 * A checksum that came in a trailer goes on in one, in unsigned chunks of our own.
 */
#pragma once

#include "common/checksum_value.h"
#include "transport/relay.h"

struct upstream_body {
	/* Zero it, and set these. */
	struct s3_relay_call *relay_call;
	uint64_t size;
	enum checksum_kind trailer; /* or CHECKSUM_NONE */

	/* Private. */
	uint64_t sent;
	char last;
};

/* Append the headers that a trailer needs. Return: the length on the wire. */
uint64_t upstream_body_add_headers(const struct upstream_body *body, struct fields *headers);

/* These return as s3_relay_call_write() and s3_relay_call_finish(). */
int upstream_body_write(struct upstream_body *body, const char *data, size_t len, struct err *err);
int upstream_body_finish(struct upstream_body *body, const struct checksum_value *checksum,
			 struct err *err);
