/*
 * transfer.h: moves the bytes of one request to or from the client's memory.
 *
 * The request's token names a "window" of that memory. The bytes move in steps of at most one
 * bounce buffer each.
 *
 * All transfers to one peer share a connection, and a single stale remote key (rkey) breaks that
 * connection. So a step that fails because of another transfer is retried on a new connection. No
 * step is started or retried once the HTTP client has hung up, because the client may then reuse
 * the memory.
 *
 * Threading: one thread at a time for each transfer.
 * Blocking:  every function but transfer_end() may sleep. The peer has ten seconds to connect, and
 *            ten for each step.
 * Errors:    a negative errno, and the details are in the @error that was passed to
 *            transfer_begin().
 */
#pragma once

#include "base/fields.h"
#include "common/s3_error.h"
#include "rdma/fabrics.h"

/* What became of a request's token, for the access log and the metrics. */
enum token_outcome {
	TOKEN_UNUSED, /* the request ended before any transfer, but not because of its token */
	TOKEN_MALFORMED,
	TOKEN_DECLINED,
	TOKEN_FAILED,
	TOKEN_MOVED,
};

#define TOKEN_OUTCOMES (TOKEN_MOVED + 1)

struct transfer { /* allocated by the caller */
	/* NULL unless transfer_begin() has succeeded. Retrying a step replaces the window. */
	struct remote_window *window;

	/* These remain valid after transfer_end(). */
	enum token_outcome outcome;
	/* The fabric failed during a step, so bytes that were sent may still reach the window. */
	bool may_still_land;
	uint64_t written; /* the length of a transfer_write() that succeeded */

	/* The rest is private to transfer.c. */
	struct fabrics *fabrics;
	struct initiator *initiator;
	const char *token;
	int socket;
	struct s3_error *error;
	unsigned retries; /* of the current step */
};

/*
 * Parse @token and connect to the client whose memory it names. @socket is the client's HTTP
 * connection. The arguments are borrowed until transfer_end().
 * Return: -EOPNOTSUPP if we cannot use the token, in which case the request may go on without it.
 */
int transfer_begin(struct transfer *transfer, struct fabrics *fabrics, const struct field *token,
		   int socket, struct s3_error *error);

/* Release the window. This does nothing if @transfer is all zero or has already ended. */
void transfer_end(struct transfer *transfer);

/*
 * The source and the sink of a transfer's bytes. They are called once for each piece, in order, and
 * must set the S3 error when they fail.
 */
typedef int (*transfer_fill_fn)(void *ctx, void *buf, size_t len);
typedef int (*transfer_drain_fn)(void *ctx, const void *data, size_t len);

/* Write the first @len bytes of the window. If this returns 0, they are in the client's memory. */
int transfer_write(struct transfer *transfer, uint64_t len, transfer_fill_fn fill, void *ctx);

/*
 * Read the whole window. @drain is given a private copy of each piece, so the client cannot change
 * the bytes after they are checksummed and before they are stored.
 */
int transfer_read(struct transfer *transfer, transfer_drain_fn drain, void *ctx);
