/*
 * initiator.h: the active side of one fabric. It reaches the window that a token names.
 *
 * Threading: any thread, many at once; a window belongs to one.
 * Blocking:  everything may sleep, but waits for a peer only until the deadline it was given.
 * Errors:    a negative errno, with @err set. No message holds any part of a token's keys.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/subnet.h"
#include "rdma/common/bounce_buffer.h"
#include "transport/ucx_transports.h"

#define ALLOW_FLAG "--rdma-allow"
#define UCX_TRANSPORTS_FLAG "--ucx-transports"

struct initiator_config {
	bool busy_poll;
	unsigned peers;		/* the most to keep; 0 for each fabric's own number */
	struct subnets allowed; /* if there are any, they replace each fabric's own rule */
	struct ucx_transports ucx_transports;
};

struct initiator {
	const struct initiator_ops *ops;
	const struct initiator_config *config;
};

struct remote_window {
	struct initiator *initiator;
	uint64_t len;
	size_t step_max; /* the most that one step can move */
	char *mapped;	 /* the window itself, where it is in our address space; else NULL */
	struct fair_share *share; /* its peer's */
};

/* One piece of a transfer, between the start of a stage and a place in a window. */
struct transfer_step {
	const struct bounce_buffer *buffer;
	uint64_t offset;
	size_t len;
	bool to_peer;
	int64_t deadline;
};

struct initiator_ops {
	const char *name;
	const char *token_header, *reply_header;

	/* @config is borrowed until close(). */
	int (*open)(const struct initiator_config *config, struct initiator **out, struct err *err);
	void (*close)(struct initiator *initiator); /* all windows must be detached */
	unsigned (*count_peers)(struct initiator *initiator);

	/*
	 * @client is the HTTP peer that sent @token.
	 * Return: 0, or
	 *   -EINVAL    the token is malformed;
	 *   -EPERM     it is not allowed, and nothing was sent;
	 *   -ENETDOWN  the port is down, which has been logged;
	 *   -ESTALE    a kept connection had just failed, and the next call makes a new one;
	 * or another reason why we cannot use it.
	 */
	int (*attach)(struct initiator *initiator, const char *token, const union net_addr *client,
		      int64_t deadline, struct remote_window **out, struct err *err);
	void (*detach)(struct remote_window *window);

	/*
	 * For a window that is not mapped. When it returns 0 the bytes have landed, so a transfer
	 * that is given up between steps leaves nothing on its way.
	 * Whatever the result, the fabric no longer touches the stage.
	 * Return: -ESTALE if the connection failed through no known fault of this step, which may
	 * then be repeated in a window that is attached anew.
	 */
	int (*move)(struct remote_window *window, const struct transfer_step *step,
		    struct err *err);
};
