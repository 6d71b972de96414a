#include "reads.h"

#include <stdlib.h>
#include <string.h>

#include "contents.h"
#include "forward.h"
#include "wait.h"

struct deferred_request {
	struct work work;
	struct journal *journal;
	struct store_req *req;
	void (*serve)(struct journal *journal, struct store_req *req);
	int64_t call_start;
};

static void run_deferred(struct work *work)
{
	struct deferred_request *job = container_of(work, struct deferred_request, work);

	store_set_call_start(job->call_start);
	job->serve(job->journal, job->req);
	free(job);
}

void reads_defer(struct journal *journal, struct store_req *req,
		 void (*serve)(struct journal *journal, struct store_req *req))
{
	struct deferred_request *job = malloc(sizeof(*job));

	if (!job) {
		end_request(req, err_nomem(&req->reply.err));
		return;
	}
	*job = (struct deferred_request){
		{ .run = run_deferred }, journal, req, serve, store_call_start()
	};
	workq_add(journal->readers, &job->work);
}

/* Return: a reference to the change that says what @key holds, or NULL. */
static struct change *visible_change(struct journal *journal, const char *key)
{
	LOCK_GUARD(&journal->lock);
	struct change *change = queue_last_write(queue_find(&journal->queue, key));

	return change ? change_get(change) : NULL;
}

static int check_version(const struct change *change, struct store_req *req)
{
	if (change->kind == CHANGE_DELETE)
		return err_set(&req->reply.err, -ENOENT, "the object has been deleted");
	if (req->if_match && strcmp(req->if_match, change->object.etag) != 0)
		return err_set(&req->reply.err, -ESTALE, "the object has been replaced");
	return 0;
}

static int describe(const struct change *change, struct store_req *req)
{
	req->reply.object = change->object;
	return fields_copy(&req->reply.meta, &change->meta) ? err_nomem(&req->reply.err) : 0;
}

void reads_head(struct journal *journal, struct store_req *req)
{
	struct change *change = visible_change(journal, req->key);
	int ret;

	if (!change) {
		forward_request(journal, req, NULL);
		return;
	}
	ret = check_version(change, req) ?: describe(change, req);
	change_put(change);
	end_request(req, ret);
}

static int read_from_log(struct change *put, struct store_req *req)
{
	int ret = contents_verify(put)
			  ?: journal_extent_read(&put->data, req->offset, req->data.len,
						 req->data.addr);

	return ret ? err_set(&req->reply.err, -EIO, "cannot read it from the journal: %s",
			     ret == -EBADMSG ? "it is damaged" : strerror(-ret))
		   : 0;
}

/*
 * Follow queued copies back to where the bytes are. Return: a reference to a PUT that has them, or
 * else to the copy whose source is in the store, with that source's ETag in @etag.
 */
static struct change *find_bytes(struct journal *journal, struct change *change,
				 char etag[STORE_ETAG_SIZE])
{
	LOCK_GUARD(&journal->lock);

	for (const struct key_use *use = NULL; change->kind == CHANGE_COPY;) {
		const struct queued_key *line = queue_find(&journal->queue, change->source);

		stpcpy(etag, change->source_etag);
		use = line ? line->uses : NULL;
		while (use && strcmp(use->change->object.etag, etag) != 0)
			use = use->next;
		if (!use)
			break;
		change = use->change;
	}
	return change_get(change);
}

static int read_from_source(struct journal *journal, const char *key, const char *etag,
			    struct store_req *req)
{
	struct store_req get = *req;

	get.key = key;
	get.if_match = etag;
	store_call(journal->inner, &get);
	req->reply = get.reply;
	free(req->reply.version); /* it is a version of the source's key */
	req->reply.version = NULL;
	return req->reply.result;
}

/*
 * A copy may be made, and its source deleted, while the source is being read. The bytes are then
 * under the new key, once the journal has heard of that.
 */
static int read_queued(struct journal *journal, struct change *change, struct store_req *req,
		       bool *ask_store)
{
	char etag[STORE_ETAG_SIZE];
	struct change *holder = find_bytes(journal, change, etag);
	int ret = holder->kind == CHANGE_PUT ? read_from_log(holder, req)
					     : read_from_source(journal, holder->source, etag, req);

	change_put(holder);
	if (ret != -ESTALE && ret != -ENOENT)
		return ret ?: describe(change, req);
	if (req->reply.exposed)
		return -EAGAIN;
	*ask_store = true;
	store_req_fini(req);
	return 0;
}

static void serve_get(struct journal *journal, struct store_req *req)
{
	struct change *change = visible_change(journal, req->key);
	bool ask_store = !change;
	int ret = 0;

	if (change)
		ret = check_version(change, req) ?: read_queued(journal, change, req, &ask_store);
	change_put(change);
	if (!ask_store)
		end_request(req, ret);
	else if (change && wait_for_key(journal, req->key))
		end_request(req, explain_stall(req));
	else
		forward_request(journal, req, NULL);
}

void reads_get(struct journal *journal, struct store_req *req)
{
	struct change *change = req->version ? NULL : visible_change(journal, req->key);
	bool queued = change;

	change_put(change);
	if (queued && req->any_version)
		end_request(req, err_set(&req->reply.err, -EOPNOTSUPP, "it has a queued change"));
	else if (queued)
		reads_defer(journal, req, serve_get);
	else if (req->if_match && !etag_is_provisional(req->if_match))
		journal->inner->submit(journal->inner, req);
	else
		forward_request(journal, req, NULL);
}
