/*
 * passthrough.h: letting the kernel read a cached file straight from the cache_dir.
 *
 * The kernel fails an open with EIO unless all the opens of an inode agree: either none is by
 * passthrough, or all are and have the same backing file. So the first open decides, and the others
 * follow it until the last one has been released.
 *
 * Threading: any thread, once the kernel's INIT has been answered.
 * Blocking:  passthrough_open() may wait for the disk for a few seconds. The lock is a leaf.
 */
#pragma once

#include "ns/ns.h"
#include "options/options.h"

struct passthrough;

/* Whether the options call for passthrough. If not, @err says which one does not. */
bool passthrough_is_wanted(const struct options *options, struct err *err);

/* Return: 0 unless something rules passthrough out that can be seen without mounting. */
int passthrough_check(const struct options *options, struct err *err);

/* @device is the session's descriptor. Return: NULL if out of memory. */
struct passthrough *passthrough_create(const struct options *options, struct cache *cache,
				       int device);
void passthrough_destroy(struct passthrough *passthrough);

/* Whether the reply to INIT should ask for passthrough. @minor is the kernel's protocol version. */
bool passthrough_negotiate(struct passthrough *passthrough, unsigned minor);

/*
 * Choose how the kernel is to read @open, a new handle on @inode with the open(2) flags @flags, and
 * set @open->passthrough. Unless this fails, call passthrough_release() before closing @open.
 * Return: the backing id for the reply, or 0 for none; -ENOMEM; or -ESTALE if the inode is bound to
 * a backing file that can no longer be trusted.
 */
int passthrough_open(struct passthrough *passthrough, struct inode *inode, struct ns_file *open,
		     int flags);
void passthrough_release(struct passthrough *passthrough, struct inode *inode,
			 struct ns_file *open);

struct passthrough_status {
	bool enabled;
	struct err reason; /* why not */
	uint64_t opens;
};

void passthrough_status(struct passthrough *passthrough, struct passthrough_status *out);
