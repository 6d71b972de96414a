/*
 * initiator.h: the interface that each RDMA fabric of the gateway implements.
 *
 * An initiator is the active side of a fabric. It reads and writes a "window": the range of a
 * client's memory that a token names.
 *
 * Threading: any thread, many at once. Each window is used by one thread at a time.
 * Blocking:  every operation may sleep, but waits for a peer only until the deadline that it was
 *            given.
 * Errors:    a negative errno, with @err set. No message contains any part of a token's remote key
 *            (rkey).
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
	/* The most peers to stay connected to, or 0 for each fabric's default. */
	unsigned peers;
	/*
	 * The subnets of --rdma-allow. If there are none, each fabric uses its own default rule to
	 * decide which peers are allowed.
	 */
	struct subnets allowed;
	struct ucx_transports ucx_transports;
};

/* The part that all initiators have in common. Each fabric embeds it in its own state. */
struct initiator {
	const struct initiator_ops *ops;
	const struct initiator_config *config;
};

/* The client's memory that one token names. Each fabric embeds this in a struct of its own. */
struct remote_window {
	struct initiator *initiator;
	uint64_t len;
	size_t step_max; /* the most bytes that one call of move() can transfer */
	/* The window's bytes, if they are shared memory that we have mapped. Otherwise NULL. */
	char *mapped;
	struct fair_share *share; /* counts the bounce buffers that the peer's transfers hold */
};

/*
 * One piece of a transfer. It copies @len bytes between the start of @buffer and @offset in the
 * window.
 */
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
	 * Check @token, connect to its peer if there is no cached connection, and make a window for
	 * it. @client is the address of the HTTP peer that sent the token.
	 * Return: 0, or
	 *   -EINVAL    if the token is malformed;
	 *   -EPERM     if the access rules forbid it, in which case no packet was sent;
	 *   -ENETDOWN  if the RDMA port is down, which has been logged already;
	 *   -ESTALE    if the cached connection has just failed: a retry will make a new one;
	 * or another negative errno if we cannot use the token for some other reason.
	 */
	int (*attach)(struct initiator *initiator, const char *token, const union net_addr *client,
		      int64_t deadline, struct remote_window **out, struct err *err);
	void (*detach)(struct remote_window *window);

	/*
	 * Carry out one step on a window whose @mapped is NULL. If this returns 0 the bytes have
	 * arrived, so a transfer that is abandoned between steps has nothing in flight. Whatever
	 * the result, the fabric no longer touches the bounce buffer.
	 * Return: -ESTALE if the connection failed and this step is not known to be the cause. The
	 * caller may then attach the token again and retry the step.
	 */
	int (*move)(struct remote_window *window, const struct transfer_step *step,
		    struct err *err);
};
