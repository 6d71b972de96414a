/* listing.h: LIST through the journal: the store's page, with the queue laid over it. */
#pragma once

#include "journal_state.h"

/* Serve and end the LIST @req. This waits for the store, so it is for a reader thread. */
void listing_serve(struct journal *journal, struct store_req *req);
