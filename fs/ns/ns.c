/* Creating and destroying a namespace. */
#include "ns.h"

#include <stdlib.h>

#include "base/thread.h"
#include "ns/inode/evict.h"
#include "ns/inode/missing_names.h"
#include "ns/inode/thread_runs.h"
#include "ns/lookup/root_marker.h"
#include "ns/ops/background.h"
#include "ns/ops/kernel_retry.h"
#include "ns/ops/mime.h"
#include "ns/ops/readdir.h"
#include "ns/prefetch/walk_prefetch.h"
#include "ns/recovery/retry.h"

enum {
	CLOSE_WORKERS = 64,
	POLL_WORKERS = 32,
	RENAME_WORKERS = 32
};

struct inode *ns_root(struct ns *ns)
{
	return ns->root;
}

void ns_status(struct ns *ns, struct ns_status *out)
{
	LOCK_GUARD(&ns->lock);

	*out = (struct ns_status){ ns->count, listing_cache_size(&ns->listings), ns->writers,
				   ns->releases };
}

int ns_create(const struct ns_config *config, struct ns **out)
{
	struct ns *ns = calloc(1, sizeof(*ns));

	if (!ns)
		return -ENOMEM;
	ns->config = *config;
	clock_gettime(CLOCK_REALTIME, &ns->started);
	nosleep_mutex_init(&ns->lock.mutex);
	pthread_cond_init(&ns->pins_changed, NULL);
	listing_cache_init(&ns->listings, config->store, config->cache, config->ttl,
			   config->listing_memory, config->attrs);
	evict_init(ns);
	if (retry_queue_init(ns) || inode_tree_init(ns) || thread_runs_init(ns) ||
	    mime_load(MIME_TYPES_PATH, &ns->mime) ||
	    workq_create("rename", RENAME_WORKERS, &ns->rename_workers) ||
	    workq_create("close", CLOSE_WORKERS, &ns->close_workers) ||
	    workq_create("follow", POLL_WORKERS, &ns->pollers) ||
	    workq_create("drop", 1, &ns->invalidator) || workq_create("reap", 1, &ns->reaper)) {
		ns_destroy(ns);
		return -ENOMEM;
	}
	background_start(ns);
	*out = ns;
	return 0;
}

/* The kernel may unmount without forgetting its inodes or closing its directories. */
void ns_destroy(struct ns *ns)
{
	background_stop(ns);
	retry_queue_fini(ns);
	root_marker_destroy(ns->root_marker);
	if (ns->pollers)
		workq_destroy(ns->pollers);
	if (ns->invalidator)
		workq_destroy(ns->invalidator);
	if (ns->close_workers)
		workq_destroy(ns->close_workers);
	if (ns->rename_workers)
		workq_destroy(ns->rename_workers);
	readdir_close_all(ns);
	kernel_retry_fini(ns);
	missing_names_fini(ns);
	thread_runs_fini(ns);
	inode_tree_fini(ns);
	if (ns->reaper)
		workq_destroy(ns->reaper);
	walk_prefetch_clear(&ns->listings);
	listing_cache_fini(&ns->listings);
	mime_free(ns->mime);
	pthread_cond_destroy(&ns->pins_changed);
	pthread_mutex_destroy(&ns->lock.mutex);
	free(ns);
}
