/* index_state.h: the state of the index, and of a request that passes through it. */
#pragma once

#include <stdatomic.h>

#include "base/workq.h"
#include "known_names.h"
#include "saved_attrs.h"

struct index {
	/* These do not change after index_create(). */
	struct store store, *inner;
	struct workq *thread;

	_Atomic uint64_t ticks;	 /* the clock of known_names.h */
	atomic_uint get_backlog; /* replies to GETs that the thread has yet to learn */
	atomic_bool reclaim_queued;
	struct work reclaim;

	/* Only the index's thread uses the rest. */
	struct known_names known;
	struct saved_attrs saved;
	struct index_request *listings; /* those that the index has sent, and still waits for */
	bool commit_queued;
	struct work commit;
};

struct index_request {
	struct index *index;
	struct store_req *outer; /* the caller's; NULL for a listing that the index has sent */
	struct store_req req;	 /* a copy of it, for the inner store */
	int64_t call_start;
	uint64_t asked_at; /* in ticks */
	struct work work;

	/* LIST: the position at which the page starts, and the memory of @req.start_after. */
	struct strbuf from, start_after;

	unsigned listings_awaited;     /* how many of the index's listings it has waited for */
	struct index_request *waiters; /* those that wait for this listing */
	struct index_request *next;    /* in @waiters, or in the index's @listings */

	char key[]; /* the memory of @req.key, if there is no caller to keep that alive */
};
