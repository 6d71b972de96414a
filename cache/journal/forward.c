#include "forward.h"

#include <stdio.h>
#include <stdlib.h>

struct relayed_call {
	struct store_req inner;
	struct store_req *outer;
	struct journal *journal;
	struct fields meta;
	char if_match[STORE_ETAG_SIZE], source_etag[STORE_ETAG_SIZE];
};

void end_request(struct store_req *req, int result)
{
	req->reply.result = result;
	req->done(req);
}

int explain_stall(struct store_req *req)
{
	req->reply.expired = true;
	return err_set(&req->reply.err, -EIO,
		       "the changes that are queued before it cannot be stored");
}

static void translate_reply(struct journal *journal, struct store_req *req)
{
	LOCK_GUARD(&journal->lock);

	if (req->op == STORE_RENAME)
		outcomes_move(&journal->outcomes, req->source, req->key);
	if (req->op == STORE_GET || req->op == STORE_HEAD || req->op == STORE_RENAME)
		outcomes_to_provisional(&journal->outcomes, req->key, req->reply.object.etag);
	else if (req->op != STORE_UPLOAD_START && req->op != STORE_UPLOAD_COPY)
		outcomes_drop(&journal->outcomes, req->key); /* the caller now has the real ETag */
}

static void forwarded_done(struct store_req *inner)
{
	struct relayed_call *forward = container_of(inner, struct relayed_call, inner);
	struct store_req *req = forward->outer;

	req->reply = inner->reply;
	req->data = inner->data;
	if (!req->reply.result)
		translate_reply(forward->journal, req);
	fields_free(&forward->meta);
	free(forward);
	req->done(req);
}

/* A provisional ETag that no stored version has is sent as it is, and so fails to match. */
static void translate_conditions(struct relayed_call *forward)
{
	const struct outcome_table *outcomes = &forward->journal->outcomes;
	struct store_req *req = &forward->inner;
	LOCK_GUARD(&forward->journal->lock);

	if (req->if_match) {
		snprintf(forward->if_match, STORE_ETAG_SIZE, "%s", req->if_match);
		outcomes_to_stored(outcomes, req->key, forward->if_match);
		req->if_match = forward->if_match;
	}
	if (req->source_etag) {
		snprintf(forward->source_etag, STORE_ETAG_SIZE, "%s", req->source_etag);
		outcomes_to_stored(outcomes, req->source, forward->source_etag);
		req->source_etag = forward->source_etag;
	}
}

void forward_request(struct journal *journal, struct store_req *req, struct fields *meta)
{
	struct relayed_call *forward = calloc(1, sizeof(*forward));

	if (!forward) {
		end_request(req, err_nomem(&req->reply.err));
		return;
	}
	forward->inner = *req;
	forward->inner.done = forwarded_done;
	forward->outer = req;
	forward->journal = journal;
	if (meta) {
		fields_move(&forward->meta, meta);
		forward->inner.meta = &forward->meta;
	}
	translate_conditions(forward);
	journal->inner->submit(journal->inner, &forward->inner);
}
