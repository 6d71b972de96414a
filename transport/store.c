/* store.c: helpers that work on any store, such as blocking calls, safe deletes and paging. */
#include "transport/store.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"

enum {
	UNLINK_ATTEMPTS = 3
};

LOCK_CLASS(store_batch_lock);

struct store_batch {
	struct store_batch_lock lock;
	pthread_cond_t finished;
	size_t pending GUARDED_BY(store_batch_lock);
};

static _Thread_local int64_t call_start;

void store_set_call_start(int64_t start)
{
	call_start = start;
}

int64_t store_call_start(void)
{
	return call_start;
}

static void batch_member_done(struct store_req *req)
{
	struct store_batch *batch = req->batch;
	LOCK_GUARD(&batch->lock);

	if (--batch->pending == 0)
		pthread_cond_signal(&batch->finished);
}

void store_call_all(struct store *store, struct store_req *reqs, size_t count)
{
	struct store_batch batch = { { PTHREAD_MUTEX_INITIALIZER },
				     PTHREAD_COND_INITIALIZER,
				     count };

	for (size_t i = 0; i < count; i++) {
		reqs[i].done = batch_member_done;
		reqs[i].batch = &batch;
		store->submit(store, &reqs[i]);
	}
	LOCK(&batch.lock);
	while (batch.pending)
		pthread_cond_wait(&batch.finished, &batch.lock.mutex);
	UNLOCK(&batch.lock);
	for (size_t i = 0; i < count; i++)
		reqs[i].batch = NULL;
	pthread_cond_destroy(&batch.finished);
	pthread_mutex_destroy(&batch.lock.mutex);
}

int store_call(struct store *store, struct store_req *req)
{
	store_call_all(store, req, 1);
	return req->reply.result;
}

int store_delete(struct store *store, const char *key)
{
	struct store_req req = { .op = STORE_DELETE, .key = key };
	int ret;

	store_call(store, &req);
	ret = store_report_unless_absent(&req);
	store_req_fini(&req);
	return ret;
}

/* Return: 0, with an empty @etag if there is no object. */
static int look_up_etag(struct store *store, const char *key, char etag[STORE_ETAG_SIZE])
{
	struct store_req req = { .op = STORE_HEAD, .key = key };
	int ret;

	store_call(store, &req);
	ret = store_report_unless_absent(&req);
	stpcpy(etag, req.reply.result ? "" : req.reply.object.etag);
	store_req_fini(&req);
	return ret;
}

/*
 * Delete @key if its ETag is @etag. Return: -EAGAIN if the key holds another version, in which case
 * @etag is overwritten with that version's ETag.
 */
static int delete_version(struct store *store, const char *key, char etag[STORE_ETAG_SIZE])
{
	struct store_req req = {
		.op = STORE_DELETE, .key = key, .if_match = etag, .just_checked = true
	};
	bool refused = store_call(store, &req) == -ESTALE;
	int ret = refused ? look_up_etag(store, key, etag) : store_report_unless_absent(&req);

	if (!ret && refused && *etag)
		ret = -EAGAIN;
	if (ret == -EAGAIN && req.reply.repeated) {
		log_error("delete \"%s\": a reply was lost, and the key now holds another version",
			  key);
		ret = -EIO;
	}
	store_req_fini(&req);
	return ret;
}

int store_unlink(struct store *store, const char *key, const char *etag)
{
	char current[STORE_ETAG_SIZE];
	int ret = *etag ? 0 : look_up_etag(store, key, current);

	if (*etag)
		stpcpy(current, etag);
	if (ret || !*current)
		return ret;
	for (int i = 0; i < UNLINK_ATTEMPTS; i++) {
		ret = delete_version(store, key, current);
		if (ret != -EAGAIN)
			return ret;
	}
	/* The key is rewritten faster than we can follow, so delete it without a condition. */
	return store_delete(store, key);
}

void store_entry_fini(struct store_entry *entry)
{
	free(entry->name);
	fields_free(&entry->meta);
}

uint64_t store_meta_hash(const struct fields *meta)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < meta->count; i++)
		if (skip_prefix(meta->items[i].name, STORE_USER_META))
			hash += hash_text(meta->items[i].name) * hash_text(meta->items[i].value);
	return hash ?: 1;
}

static int by_name(const void *name, const void *entry)
{
	return strcmp(name, ((const struct store_entry *)entry)->name);
}

const struct store_entry *store_page_find(const struct store_page *page, const char *name)
{
	if (!page->count)
		return NULL;
	return bsearch(name, page->entries, page->count, sizeof(*page->entries), by_name);
}

int store_next_page(struct store *store, struct store_req *req)
{
	char *cursor = req->reply.page.next;

	req->reply.page.next = NULL;
	store_req_fini(req);
	req->cursor = cursor;
	if (store_call(store, req)) {
		free(req->reply.page.next);
		req->reply.page.next = cursor; /* so that the caller can try again */
	} else {
		free(cursor);
	}
	req->cursor = NULL;
	return req->reply.result;
}

void store_req_fini(struct store_req *req)
{
	struct store_reply *reply = &req->reply;

	for (size_t i = 0; i < reply->page.count; i++)
		store_entry_fini(&reply->page.entries[i]);
	free(reply->page.entries);
	free(reply->page.next);
	free(reply->upload_id);
	free(reply->version);
	fields_free(&reply->meta);
	*reply = (struct store_reply){ 0 };
}

const char *store_op_name(enum store_op op)
{
	static const char *const names[STORE_OPS] = {
		[STORE_GET] = "get",
		[STORE_HEAD] = "head",
		[STORE_LIST] = "list",
		[STORE_PUT] = "put",
		[STORE_DELETE] = "delete",
		[STORE_UPLOAD_START] = "create_upload",
		[STORE_UPLOAD_PART] = "upload_part",
		[STORE_UPLOAD_COPY] = "copy_part",
		[STORE_UPLOAD_FINISH] = "complete_upload",
		[STORE_UPLOAD_ABORT] = "abort_upload",
		[STORE_COPY] = "copy",
		[STORE_DELETE_MANY] = "delete_many",
		[STORE_RENAME] = "rename",
		[STORE_GET_TAGS] = "get_tags",
		[STORE_PUT_TAGS] = "put_tags",
		[STORE_GET_ACL] = "get_acl",
		[STORE_PUT_ACL] = "put_acl",
		[STORE_GET_OWNERSHIP] = "get_ownership",
	};

	return names[op];
}

int store_report(const struct store_req *req)
{
	if (req->reply.result)
		log_error("%s \"%s\": %s", store_op_name(req->op), req->key, req->reply.err.msg);
	return req->reply.result;
}

int store_report_unless_absent(const struct store_req *req)
{
	return req->reply.result == -ENOENT ? 0 : store_report(req);
}
