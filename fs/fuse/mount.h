/* mount.h: the state of one running mount, which every FUSE operation can reach. */
#pragma once

#include "activity/call.h"
#include "ns/ns.h"
#include "options/options.h"

struct mount {
	/* The mount point and the cache_dir in these options are absolute paths. */
	const struct options *options;

	struct origin_history *origins; /* owns the origin in @options */

	/* The layers, from the bottom up. */
	struct s3 *s3;
	struct lease_table *leases; /* NULL if locks are left to the kernel */
	struct cache *cache;
	struct ns *ns;
	struct direct_server *direct;

	struct call_stats calls; /* outlives @direct, whose reads are counted in it */

	/* These exist only while the session is being served. */
	struct fuse_session *session;
	struct request_tracker *tracker;   /* see killable_request.h */
	struct read_replier *read_replier; /* see ops_read.c */
	struct passthrough *passthrough;

	/*
	 * The mount's device number. It is 0 before mounting, or if the kernel does not report the
	 * number.
	 */
	dev_t device;

	_Atomic unsigned kernel_minor; /* the kernel's version of FUSE 7; 0 before its INIT */

	/* Who last looked up a file, and when. It is only a hint; see ops_names.c. */
	struct {
		_Atomic pid_t thread;
		_Atomic int64_t at;
	} last_file_lookup;

	/* The pipe to pass to daemon_ready(), or -1 if the mount runs in the foreground. */
	int ready_fd;

	/* A signal or an error ended the session, so programs may still have had files open. */
	bool ended_without_unmount;
};
