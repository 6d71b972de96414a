#include "root_marker.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "ns/prefetch/stat_prefetch.h"
#include "result.h"

#define FIRST_WAIT (10 * SEC)
#define REFRESH_WAIT SEC
#define RETRY_DELAY SEC

struct root_marker {
	struct ns *ns;
	struct workq *queue;
	struct work work;

	/* Under the namespace's lock. */
	pthread_cond_t finished;
	/* When the background read began; 0 if none is running. */
	int64_t started_at GUARDED_BY(ns_lock);
	int64_t retry_at GUARDED_BY(ns_lock); /* after a failure, when the next read may start */
};

/*
 * If the credentials may list only the prefix, some stores answer the HEAD of a missing marker with
 * 403 and not 404. A listing then tells whether the marker is just missing.
 */
static bool listing_lacks_marker(struct store *store)
{
	struct store_req list = { .op = STORE_LIST, .key = "", .max_keys = 1 };
	const struct store_page *page = &list.reply.page;
	bool lacks;

	store_call(store, &list);
	while (!list.reply.result && !page->count && page->next)
		store_next_page(store, &list);
	lacks = !list.reply.result && (!page->count || *page->entries[0].name);
	store_req_fini(&list);
	return lacks;
}

static void apply_head(struct ns *ns, struct head_result *head)
{
	LOCK_GUARD(&ns->lock);
	struct lookup_result result;

	result_from_head(ns, head, true, &result);
	result.has_marker = true; /* the root exists without a marker, so none need be made */
	result_apply_marker_locked(ns->root, &result);
	fields_free(&result.meta);
}

static int read_marker(struct ns *ns, bool may_be_cached)
{
	struct store_req req = { .op = STORE_HEAD, .key = "", .may_be_cached = may_be_cached };
	int64_t asked_at = clock_now();
	int ret = store_call(ns->config.store, &req);
	struct head_result head;

	if (ret == -ENOENT || (ret == -EACCES && listing_lacks_marker(ns->config.store)))
		ret = 0;
	if (ret && ret != -ECANCELED)
		log_warn("cannot read the mode and owner of the top directory: %s",
			 req.reply.err.msg);
	head_from_reply(&req, asked_at, &head);
	if (!ret)
		apply_head(ns, &head);
	fields_free(&head.meta);
	return ret;
}

int root_marker_read(struct ns *ns)
{
	return read_marker(ns, false);
}

static void read_in_background(struct work *work)
{
	struct root_marker *marker = container_of(work, struct root_marker, work);
	int ret = read_marker(marker->ns, true);
	LOCK_GUARD(&marker->ns->lock);

	marker->started_at = 0;
	marker->retry_at = ret ? clock_now() + RETRY_DELAY : 0;
	pthread_cond_broadcast(&marker->finished);
}

/*
 * The wait counts from the start of the read, and not from this call. So if the store does not
 * answer, later callers do not wait at all.
 */
static void refresh(struct ns *ns, int64_t wait)
{
	struct root_marker *marker = ns->root_marker;
	LOCK_GUARD(&ns->lock);
	int64_t started_at;

	if (inode_ttl_left_locked(ns, ns->root, ns->root->meta_at) ||
	    clock_now() < marker->retry_at)
		return;
	if (!marker->started_at) {
		marker->started_at = clock_now();
		workq_add(marker->queue, &marker->work);
	}
	started_at = marker->started_at;
	while (marker->started_at == started_at)
		if (cond_wait_until(&marker->finished, &ns->lock.mutex, started_at + wait))
			break;
}

void root_marker_refresh(struct ns *ns)
{
	if (ns->root_marker)
		refresh(ns, REFRESH_WAIT);
}

int ns_use_root_marker(struct ns *ns)
{
	struct root_marker *marker = calloc(1, sizeof(*marker));

	if (!marker || workq_create("root", 1, &marker->queue)) {
		free(marker);
		return -ENOMEM;
	}
	marker->ns = ns;
	marker->work.run = read_in_background;
	pthread_cond_init(&marker->finished, NULL);
	ns->root_marker = marker;
	refresh(ns, FIRST_WAIT);
	return 0;
}

void root_marker_destroy(struct root_marker *marker)
{
	if (!marker)
		return;
	workq_destroy(marker->queue);
	pthread_cond_destroy(&marker->finished);
	free(marker);
}
