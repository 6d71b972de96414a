/*
 * transfer.h: moving one request's bytes to or from the window that its token names.
 *
 * Transfers to a peer share a connection, and one stale key breaks it for all. A step that is lost
 * to another's failure is therefore repeated on a new connection. No step starts, or starts again,
 * once the client has hung up, for it may then put its window to other use.
 *
 * Threading: one thread at a time for each transfer.
 * Blocking:  all but the end may sleep. The peer has ten seconds to connect, and for each step.
 * Errors:    a negative errno, with the S3 error set.
 */
#pragma once

#include "base/fields.h"
#include "common/s3_error.h"
#include "rdma/fabrics.h"

enum token_outcome {
	TOKEN_UNUSED, /* the request ended for another reason before any transfer */
	TOKEN_MALFORMED,
	TOKEN_DECLINED,
	TOKEN_FAILED,
	TOKEN_MOVED,
};

#define TOKEN_OUTCOMES (TOKEN_MOVED + 1)

struct transfer {		      /* the caller's memory */
	struct remote_window *window; /* NULL unless it has begun; a step may replace it */

	/* These outlast the end. */
	enum token_outcome outcome;
	bool may_still_land; /* the fabric has failed, so bytes may yet reach the window */
	uint64_t written;    /* by a transfer_write() that succeeded */

	/* Private. */
	struct fabrics *fabrics;
	struct initiator *initiator;
	const char *token;
	int socket;
	struct s3_error *error;
	unsigned retries; /* of the current step */
};

/*
 * @socket is the client's HTTP connection. The arguments are borrowed until the end.
 * Return: -EOPNOTSUPP if the token is of no use to us, but the request may go on without it.
 */
int transfer_begin(struct transfer *transfer, struct fabrics *fabrics, const struct field *token,
		   int socket, struct s3_error *error);
void transfer_end(struct transfer *transfer); /* harmless if it is zeroed, or has ended */

/* Called once for each piece, in order. They set the S3 error when they fail. */
typedef int (*transfer_fill_fn)(void *ctx, void *buf, size_t len);
typedef int (*transfer_drain_fn)(void *ctx, const void *data, size_t len);

/* Write the first @len bytes of the window. They have landed when this returns 0. */
int transfer_write(struct transfer *transfer, uint64_t len, transfer_fill_fn fill, void *ctx);

/* Read the whole window. @drain sees a private copy, which the peer cannot change under it. */
int transfer_read(struct transfer *transfer, transfer_drain_fn drain, void *ctx);
