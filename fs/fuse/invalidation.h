/*
 * invalidation.h: telling the kernel to drop cached names and inodes, when the namespace asks.
 *
 * An invalidation blocks, unkillably, until it gets the kernel's lock on the directory. The holder
 * of that lock may be waiting for a reply from us. This has two consequences. At shutdown, requests
 * must be served until the last invalidation returns. And if the daemon is killed, the kernel must
 * abort its requests even though our thread that is blocked in the invalidation cannot exit yet.
 */
#pragma once

#include "ops.h"

struct invalidator;

int invalidator_start(struct mount *mount, struct fuse_session *session, struct invalidator **out);

/*
 * Call after the worker threads have ended. If an invalidation is still blocked, this serves FUSE
 * requests on the calling thread until the invalidation returns.
 */
void invalidator_stop(struct invalidator *invalidator);
