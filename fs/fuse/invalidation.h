/*
 * invalidation.h: telling the kernel to drop cached names and inodes, when the namespace asks.
 *
 * An invalidation blocks, unkillably, until it gets the kernel's lock on the directory. The holder
 * of that lock may be waiting for a reply from us. This has two consequences. At shutdown, requests
 * must be served until the last invalidation returns. And if the daemon is killed, the kernel must
 * abort its requests even though the thread that is blocked cannot exit yet.
 */
#pragma once

#include "ops.h"

struct invalidator;

int invalidator_start(struct ns *ns, struct fuse_session *session, struct invalidator **out);

/*
 * Call after the worker threads have ended. This serves requests while an invalidation is blocked.
 */
void invalidator_stop(struct invalidator *invalidator);
