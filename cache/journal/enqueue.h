/*
 * enqueue.h: the journal's side of the requests that change the bucket.
 *
 * A request's condition is checked against the queue, if that has a change to its key. Otherwise
 * the request is accepted, and the store checks the condition when the change is sent.
 *
 * Blocking: these wait for the disk, and for room in the queue.
 */
#pragma once

#include "journal_state.h"

/* Queue a PUT, COPY or DELETE, or else write it through. */
void enqueue_request(struct journal *journal, struct store_req *req);
void enqueue_delete_many(struct journal *journal, struct store_req *req);

/*
 * Have the store rename a large object or tree, which moves no bytes. Anything else gets
 * -EOPNOTSUPP, and so joins the queue as a copy and a delete.
 */
void enqueue_rename(struct journal *journal, struct store_req *req);

/* Pass on a request that is never queued, once the changes that it depends on are stored. */
void enqueue_write_through(struct journal *journal, struct store_req *req);
