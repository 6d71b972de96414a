/*
 * forward.h: passing a request on to the inner store, with the store's own ETags in its conditions
 * and the provisional ones in its reply.
 *
 * Threading: any thread.
 */
#pragma once

#include "journal_state.h"

/*
 * Submit @req to the inner store. If @meta is given, it is moved, and sent in the place of the
 * request's own. This never sleeps, unless the inner store's submit does.
 */
void forward_request(struct journal *journal, struct store_req *req, struct fields *meta);

/* End @req with @result, which is 0 or has been explained in its reply. */
void end_request(struct store_req *req, int result);

/* Say in the reply of @req that the wait for the queue has failed. Return: -EIO. */
int explain_stall(struct store_req *req);
