/*
 * write_through.h: the changes that bypass the queue, such as the commit of a multipart upload.
 *
 * Blocking: these wait until the queued changes that have to come first are stored.
 */
#pragma once

#include "journal_state.h"

/*
 * Have the store rename a large object or tree, which moves no bytes. Anything else gets
 * -EOPNOTSUPP, and so joins the queue as a copy and a delete.
 */
void write_through_rename(struct journal *journal, struct store_req *req);

/* Pass on a request that is never queued, once the changes that it depends on are stored. */
void write_through_request(struct journal *journal, struct store_req *req);
