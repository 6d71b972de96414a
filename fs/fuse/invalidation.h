/*
 * invalidation.h: telling the kernel to forget the names that the namespace gives up.
 *
 * That call waits, and cannot be killed, until it has the directory's lock, whose holder may be
 * waiting for us. So the session must be served until it returns, and if the daemon dies, the
 * requests that it had must end although this thread lives on.
 */
#pragma once

#include "ops.h"

struct invalidator;

int invalidator_start(struct ns *ns, struct fuse_session *session, struct invalidator **out);
void invalidator_stop(
	struct invalidator *invalidator); /* once the session's own threads have ended */
