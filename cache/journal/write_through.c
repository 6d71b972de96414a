#include "write_through.h"

#include "forward.h"
#include "remote_meta.h"
#include "source_watch.h"
#include "wait.h"

/*
 * The key may be the source of a queued copy. If that fails during the wait, the key has the only
 * copy of those bytes, and must stay as it is.
 */
static int wait_to_write(struct journal *journal, struct store_req *req)
{
	struct journal_watch watch;
	int ret;

	journal_watch_source(journal, req->key, &watch);
	ret = req->op == STORE_DELETE ? wait_for_scope(journal, "", JOURNAL_PATIENTLY) : 0;
	ret = ret ?: wait_to_write_through(journal, req->key);
	if (ret) {
		ret = explain_stall(req);
	} else {
		LOCK_GUARD(&journal->lock);

		ret = source_watch_check_locked(journal, req);
	}
	journal_unwatch_source(journal, &watch);
	return ret;
}

static int wait_for_dependencies(struct journal *journal, struct store_req *req)
{
	if ((req->source && wait_for_key(journal, req->source)) ||
	    (req->predecessor && wait_for_key(journal, req->predecessor)))
		return explain_stall(req);
	if (req->op == STORE_UPLOAD_START || req->op == STORE_UPLOAD_COPY)
		return 0;
	return wait_to_write(journal, req);
}

void write_through_request(struct journal *journal, struct store_req *req)
{
	struct fields meta = { 0 };
	struct store_req head = { 0 };
	int ret = wait_for_dependencies(journal, req);

	if (ret) {
		end_request(req, ret);
	} else if (!req->base_meta) {
		forward_request(journal, req, NULL);
	} else if (remote_meta_merge(&journal->store, req, &head, &meta)) {
		req->reply.err = head.reply.err;
		req->reply.expired = head.reply.expired;
		end_request(req, head.reply.result);
	} else {
		forward_request(journal, req, &meta);
	}
	store_req_fini(&head);
	fields_free(&meta);
}

/* Whether the RENAME @req moves at least as many bytes as the largest file that can be queued. */
static bool is_large(struct journal *journal, const struct store_req *req)
{
	struct store_req list = { .op = STORE_LIST, .key = req->source, .recursive = true };
	const struct store_page *page = &list.reply.page;
	uint64_t size = 0, limit = journal->store.queue_max;

	if (req->source_etag || !limit)
		return req->size >= limit;
	for (int ret = store_call(journal->inner, &list); !ret;
	     ret = store_next_page(journal->inner, &list)) {
		for (size_t i = 0; i < page->count; i++)
			size += page->entries[i].object.size;
		if (size >= limit || !page->next)
			break;
	}
	store_req_fini(&list);
	return size >= limit;
}

void write_through_rename(struct journal *journal, struct store_req *req)
{
	if (!is_large(journal, req))
		end_request(req, err_set(&req->reply.err, -EOPNOTSUPP, "it is queued as a copy"));
	else if (wait_until_unused(journal, req->source) || wait_until_unused(journal, req->key))
		end_request(req, explain_stall(req));
	else
		write_through_request(journal, req);
}
