/* setup.h: one mount: the layers put together, and served through FUSE. */
#pragma once

#include "host/mount_table.h"
#include "ns/ns.h"
#include "options/options.h"

struct mount {
	const struct options *options; /* with absolute paths */
	struct mount_table_entry site; /* what was on the mount point at the start */
	dev_t device;		       /* its own, once it is mounted; 0 if that is not known */
	struct s3 *s3;
	struct cache *cache;
	struct ns *ns;
	struct request_tracker *tracker; /* while the session is being served */
	int ready_fd;			 /* for daemon_ready(), or -1 in the foreground */
	bool cut_off;			 /* the session ended by other means than an unmount */
};

/* Mount, serve until unmounted or told to stop, and commit what is left. */
int mount_run(const struct options *given, struct err *err);

/* The steps of that which doctor rehearses. */
#define MOUNT_MEMORY_ADVICE "lower mem=, or the daemon is killed when its cache fills"
int mount_check_memory(const struct options *options, struct err *err);
struct s3_rdma_config mount_rdma_config(const struct options *options);

/* Unless the fabric was named, it is dropped if it can register none of the pool. */
int mount_create_cache(struct mount *mount, struct err *err);

/* Whether the kernel may decide access by the modes. What a parent has chosen, we cannot tell. */
bool options_enforce_modes(const struct options *options);

/* session.c: the FUSE part of mount_run(), up to and including the unmount. */
int session_run(struct mount *mount, struct err *err);
