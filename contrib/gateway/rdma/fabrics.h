/*
 * fabrics.h: all the initiators of this host, and whole transfers on any of them.
 *
 * Threading: any thread, many at once.
 * Blocking:  a transfer sleeps. It fails if the peer takes over ten seconds for any step of it.
 */
#pragma once

#include "base/fields.h"
#include "fault.h"
#include "rdma/initiator.h"

struct fabrics;

/* Logs which fabrics there are, and why not the others. Having none is no error. */
int fabrics_open(struct fabrics **out, struct err *err);
void fabrics_close(struct fabrics *fabrics);

/* Call about once a second for as long as it returns true, and again after any transfer. */
bool fabrics_sweep(struct fabrics *fabrics);

/* Whether the header is a token of any dialect, be it one that we do not speak. */
bool is_token_header(const char *name);

/* Return: 0; -EOPNOTSUPP if the token is of no use to us; or -EINVAL if it is malformed. */
int window_attach(struct fabrics *fabrics, const struct field *token, struct window **out,
		  struct fault *fault);
void window_detach(struct window *window);

/* Called for each piece in turn. They set the fault when they fail. */
typedef int (*window_fill_fn)(void *ctx, void *buf, size_t len);
typedef int (*window_drain_fn)(void *ctx, const void *data, size_t len);

/* Write the first @len bytes of the window. They have landed when this returns 0. */
int window_write(struct fabrics *fabrics, struct window *window, uint64_t len, window_fill_fn fill,
		 void *ctx, struct fault *fault);

/* Read the whole window. @drain sees a private copy, which the peer cannot change under it. */
int window_read(struct fabrics *fabrics, struct window *window, window_drain_fn drain, void *ctx,
		struct fault *fault);
