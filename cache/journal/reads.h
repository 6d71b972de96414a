/*
 * reads.h: HEAD and GET through the journal. A key that has a queued change is answered from that.
 *
 * Blocking: neither function sleeps. What does is left to the journal's reader threads.
 */
#pragma once

#include "journal_state.h"

void reads_head(struct journal *journal, struct store_req *req);
void reads_get(struct journal *journal, struct store_req *req);

/* Have a reader thread call @serve, which must end @req. */
void reads_defer(struct journal *journal, struct store_req *req,
		 void (*serve)(struct journal *journal, struct store_req *req));
