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
