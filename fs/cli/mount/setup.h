/*
 * setup.h: creating the layers of a mount from its options.
 *
 * "s3rdmafs doctor" uses these functions too, so that it tests what a real mount would do.
 */
#pragma once

#include "fuse/mount.h"

#define MOUNT_MEMORY_ADVICE "lower mem=, or the daemon is killed when its cache fills"

/* Fail with -ENOMEM if mem= is more than the host or the cgroup has. */
int mount_check_memory(const struct options *options, struct err *err);

struct s3_rdma_config mount_rdma_config(const struct options *options);

/*
 * Choose the RDMA fabric, unless rdma=off. This fails only if the user demanded a particular fabric
 * with rdma=.
 */
int mount_negotiate_rdma(struct mount *mount, struct err *err);

/*
 * Create @mount->cache. If the fabric cannot register any of the buffer pool, then with rdma=auto
 * the mount falls back to HTTP, and with a named fabric this function fails.
 */
int mount_create_cache(struct mount *mount, enum commit_mode commit, struct err *err);

/* Create @mount->ns. The cache must exist. */
int mount_create_namespace(struct mount *mount, struct err *err);
