#include "index.h"

#include <stdlib.h>

#include "answer.h"
#include "base/hash.h"
#include "base/thread.h"
#include "disk/block_cache.h"
#include "learn.h"

enum {
	GET_BACKLOG_MAX = 1024, /* beyond this, what a GET shows is not learnt */

	/* A lookup first goes on from what has been listed, and then lists from close by. */
	LISTINGS_PER_LOOKUP = 2,
};

struct forget_job {
	struct index *index;
	const char *key;
	struct work work;
	sem_t done;
};

static void commit(struct work *work)
{
	struct index *index = container_of(work, struct index, commit);

	index->commit_queued = false;
	saved_attrs_commit(&index->saved);
}

/* The commit waits behind the work that is queued already, so a busy index commits in batches. */
static void commit_soon(struct index *index)
{
	if (index->saved.locked && !index->commit_queued) {
		index->commit_queued = true;
		workq_add(index->thread, &index->commit);
	}
}

static void store_done(struct store_req *req);

/* Return: NULL if memory is short. With @key_len, the request has its own copy of so much key. */
static struct index_request *request_create(struct index *index, const struct store_req *req,
					    size_t key_len)
{
	struct index_request *request = malloc(sizeof(*request) + key_len + 1);

	if (!request)
		return NULL;
	*request = (struct index_request){ .index = index,
					   .req = *req,
					   .call_start = store_call_start() };
	request->req.done = store_done;
	*(char *)mempcpy(request->key, req->key, key_len) = '\0';
	return request;
}

/* Free @request, and give its reply to the caller if there is one. */
static void finish(struct index_request *request)
{
	struct store_req *outer = request->outer;

	if (outer)
		outer->reply = request->req.reply;
	else
		store_req_fini(&request->req);
	strbuf_free(&request->from);
	strbuf_free(&request->start_after);
	free(request);
	if (outer)
		outer->done(outer);
}

static void queue(struct index_request *request, void (*run)(struct work *work))
{
	request->work.run = run;
	workq_add(request->index->thread, &request->work);
}

static void forward(struct index_request *request)
{
	struct store *inner = request->index->inner;
	int64_t own_call_start = store_call_start();

	request->asked_at = ++request->index->ticks;
	store_set_call_start(request->call_start);
	inner->submit(inner, &request->req);
	store_set_call_start(own_call_start);
}

/* Have the LIST start at its position, for lack of a cursor of the store. */
static int start_at_position(struct index_request *request)
{
	if (request->from.len)
		position_to_start_after(request->req.key, request->from.data,
					&request->start_after);
	request->req.start_after = request->start_after.data;
	return strbuf_error(&request->from) ?: strbuf_error(&request->start_after);
}

/*
 * Choose where a listing starts that is to show @entry: where the listed names before it end, or
 * with @close_by, just before the entry's name.
 */
static void choose_position(struct index *index, struct entry_key entry, bool close_by,
			    struct strbuf *out)
{
	const char *name = entry.key + entry.dir_len;
	size_t len = strcspn(name, "/");

	known_names_listed_to(&index->known, entry, out);
	while (len && (name[--len] & 0xc0) == 0x80) /* drop the last character of UTF-8 */
		;
	if (close_by && len && strncmp(strbuf_str(out), name, len) < 0) {
		strbuf_truncate(out, 0);
		strbuf_printf(out, "%.*s" POSITION_AFTER, (int)len, name);
	}
}

static int compare_listings(const struct index_request *a, const struct index_request *b)
{
	return strcmp(a->key, b->key) ?: strcmp(strbuf_str(&a->from), strbuf_str(&b->from));
}

/*
 * If an earlier mount has used @entry, this one will probably use its neighbours too, and a single
 * listing confirms the saved metadata of them all. Return: whether @request now waits for one.
 */
static bool await_listing(struct index_request *request, struct entry_key entry)
{
	struct store_req list = { .op = STORE_LIST, .key = entry.key, .with_meta = true };
	struct index *index = request->index;
	struct index_request *listing, *in_flight;

	if (request->listings_awaited >= LISTINGS_PER_LOOKUP ||
	    !saved_attrs_was_used(&index->saved, entry))
		return false;
	listing = request_create(index, &list, entry.dir_len);
	if (!listing)
		return false;
	listing->req.key = listing->key;
	listing->call_start = request->call_start;
	choose_position(index, entry, request->listings_awaited++, &listing->from);
	if (start_at_position(listing)) {
		finish(listing);
		return false;
	}
	LL_SEARCH(index->listings, in_flight, listing, compare_listings);
	if (in_flight) {
		LL_PREPEND(in_flight->waiters, request);
		finish(listing);
	} else {
		LL_PREPEND(listing->waiters, request);
		LL_PREPEND(index->listings, listing);
		forward(listing);
	}
	return true;
}

static void answer(struct work *work)
{
	struct index_request *request = container_of(work, struct index_request, work);
	struct index *index = request->index;
	struct entry_key entry;
	enum index_answer outcome = answer_request(request, &entry);

	if (outcome == ANSWER_GIVEN) {
		request->req.reply.cached = true;
		finish(request);
	} else if (outcome == ANSWER_UNKNOWN || !await_listing(request, entry)) {
		forward(request);
	}
	commit_soon(index);
}

static void resume_waiters(struct index_request *listing)
{
	struct index_request *waiter, *following;

	LL_DELETE(listing->index->listings, listing);
	LL_FOREACH_SAFE(listing->waiters, waiter, following) {
		if (listing->req.reply.result)
			forward(waiter);
		else
			answer(&waiter->work);
	}
}

/* Make a page from the store follow on from the caller's last, and give it one of our cursors. */
static void adapt_page(struct index_request *request)
{
	const char *from = strbuf_str(&request->from);
	struct store_reply *reply = &request->req.reply;
	struct store_page *page = &reply->page;
	struct strbuf to = { 0 };
	char *cursor;

	/* A listing that starts after a subdirectory has that subdirectory again. */
	if (request->start_after.len && page->count && strcmp(page->entries->name, from) < 0) {
		store_entry_fini(page->entries);
		memmove(page->entries, page->entries + 1, --page->count * sizeof(*page->entries));
	}
	if (!page->next)
		return;
	position_after_page(from, page, &to);
	cursor = position_to_cursor(&to, page->next);
	strbuf_free(&to);
	free(page->next);
	page->next = cursor;
	if (!cursor) {
		store_req_fini(&request->req);
		reply->result = err_nomem(&reply->err);
	}
}

static void learn_and_finish(struct work *work)
{
	struct index_request *request = container_of(work, struct index_request, work);
	const struct store_req *req = &request->req;
	struct index *index = request->index;

	learn_from_reply(request);
	if (req->op == STORE_GET && !request->outer)
		index->get_backlog--;
	else if (req->op == STORE_LIST && !request->outer)
		resume_waiters(request);
	else if (req->op == STORE_LIST && !req->reply.result)
		adapt_page(request);
	finish(request);
	commit_soon(index);
}

/* A reader does not wait for the index, which learns from a copy of the reply. */
static void learn_get_later(const struct index_request *request)
{
	const struct store_req *req = &request->req;
	struct store_req get = { .op = STORE_GET,
				 .key = req->key,
				 .reply.object = req->reply.object };
	struct index *index = request->index;
	struct index_request *copy;

	if (req->data.len != req->size || index->get_backlog >= GET_BACKLOG_MAX)
		return;
	copy = request_create(index, &get, strlen(req->key));
	if (!copy)
		return;
	copy->req.key = copy->key;
	copy->req.reply.object.size = req->size;
	copy->asked_at = request->asked_at;
	if (fields_copy(&copy->req.reply.meta, &req->reply.meta)) {
		finish(copy);
		return;
	}
	index->get_backlog++;
	queue(copy, learn_and_finish);
}

static void store_done(struct store_req *req)
{
	struct index_request *request = container_of(req, struct index_request, req);

	if (req->op == STORE_GET && !req->reply.result) {
		learn_get_later(request);
		finish(request);
	} else {
		queue(request, learn_and_finish);
	}
}

/* Take the store's cursor out of the caller's. */
static int prepare_list(struct index_request *request)
{
	request->req.cursor = position_of_request(request->outer, &request->from);
	if (request->outer->cursor && !request->req.cursor)
		return start_at_position(request);
	return strbuf_error(&request->from);
}

static void submit(struct store *store, struct store_req *req)
{
	struct index *index = container_of(store, struct index, store);
	struct index_request *request;

	if (!learn_may_need(req)) {
		index->inner->submit(index->inner, req);
		return;
	}
	request = request_create(index, req, 0);
	if (!request) {
		req->reply.result = err_nomem(&req->reply.err);
		req->done(req);
		return;
	}
	request->outer = req;
	if (req->op == STORE_LIST && prepare_list(request)) {
		request->req.reply.result = err_nomem(&request->req.reply.err);
		finish(request);
	} else if (req->may_be_cached && (req->op == STORE_HEAD || req->op == STORE_LIST)) {
		queue(request, answer);
	} else {
		forward(request);
	}
}

static size_t token_limit(struct store *store, enum store_op op)
{
	struct store *inner = container_of(store, struct index, store)->inner;

	return inner->token_limit(inner, op);
}

static void forget(struct work *work)
{
	struct forget_job *job = container_of(work, struct forget_job, work);

	learn_forget_tree(job->index, job->key);
	saved_attrs_commit(&job->index->saved);
	sem_post(&job->done);
}

void index_forget(struct index *index, const char *key)
{
	struct forget_job job = { .index = index, .key = key, .work.run = forget };

	sem_init(&job.done, 0, 0);
	workq_add(index->thread, &job.work);
	semaphore_wait(&job.done);
	sem_destroy(&job.done);
}

static void reclaim(struct work *work)
{
	struct index *index = container_of(work, struct index, reclaim);

	known_names_forget_tree(&index->known, "");
	index->reclaim_queued = false;
}

static void reclaim_soon(void *arg)
{
	struct index *index = arg;

	if (!atomic_exchange(&index->reclaim_queued, true))
		workq_add(index->thread, &index->reclaim);
}

int index_create(struct store *inner, struct disk *disk, struct index **out)
{
	struct index *index = malloc(sizeof(*index));
	struct index_file *private_file;
	int ret;

	if (!index)
		return -ENOMEM;
	*index = (struct index){
		.store = *inner, .inner = inner, .reclaim.run = reclaim, .commit.run = commit
	};
	index->store.submit = submit;
	index->store.token_limit = token_limit;
	ret = index_private_create(disk, reclaim_soon, index, &private_file);
	if (ret) {
		free(index);
		return ret;
	}
	known_names_init(&index->known, private_file, &index->ticks);
	if (block_cache_enabled(disk))
		ret = index_shared_create(disk, &index->saved.file);
	ret = ret ?: workq_create("index", 1, &index->thread);
	if (ret)
		index_destroy(index);
	else
		*out = index;
	return ret;
}

void index_destroy(struct index *index)
{
	if (index->thread)
		workq_destroy(index->thread);
	saved_attrs_fini(&index->saved);
	if (index->saved.file)
		index_shared_destroy(index->saved.file);
	known_names_fini(&index->known);
	index_private_destroy(index->known.file);
	free(index);
}

struct store *index_store(struct index *index)
{
	return &index->store;
}
