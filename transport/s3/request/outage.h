/*
 * outage.h: when the time-out of a request starts to count.
 *
 * Usually that is when it is submitted. But a program must not wait one time-out after another, so
 * a request takes over time that has already been lost, in two cases:
 *
 * - The store has answered nothing for a while, and the request's call (store_set_call_start()) has
 *   been waiting meanwhile.
 * - The request repeats one that has just ended. The kernel asks a second time for a page or a
 *   name that it could not get, and the cache asks again by HTTP after a token has failed.
 *
 * Threading: any thread. The lock is a leaf, and is not taken while the store works.
 */
#pragma once

#include <stdatomic.h>

#include "base/lock.h"
#include "http/http.h"
#include "transport/store.h"

#define OUTAGE_ENDINGS 1024 /* as many calls as can be stuck at once */

LOCK_CLASS(outage_lock);

/* Attempts that have failed, with no answer between them. */
struct failure_streak {
	_Atomic int64_t first; /* when the first of them stopped making progress; 0 if none has */
	int64_t last GUARDED_BY(outage_lock); /* when the latest ended */
	_Atomic int64_t answered_at;
};

struct outage {
	struct outage_lock lock; /* guards all that is not atomic */

	/* A store that has lost its quorum may answer reads and no writes, so each lane has one. */
	struct failure_streak all, classes[HTTP_CLASSES];

	/* A ring of the requests that are likely to be repeated. */
	struct outage_ended_request {
		uint64_t id;
		int64_t counted_from, ended_at;
	} endings[OUTAGE_ENDINGS] GUARDED_BY(outage_lock);
	unsigned ending_count GUARDED_BY(outage_lock);
	_Atomic int64_t last_ended_at;
};

void outage_init(struct outage *outage); /* which is zeroed */
void outage_fini(struct outage *outage);

/* An attempt has had a final answer; or has failed, having made no progress since @stuck_at. */
void outage_note_answer(struct outage *outage, enum http_class traffic_class, int64_t now);
void outage_note_failure(struct outage *outage, enum http_class traffic_class, int64_t stuck_at,
			 int64_t now);

/* Return: since when a call that began at @call_start has waited for the store in vain; or @now. */
int64_t outage_call_waiting_since(struct outage *outage, enum http_class traffic_class,
				  int64_t call_start, int64_t now);

/* @req has run out of time, or has ended with -EAGAIN. */
void outage_note_ended_request(struct outage *outage, const struct store_req *req,
			       int64_t counted_from, int64_t now);

/* Return: when the time-out began of a request that @req repeats; or @now. */
int64_t outage_repeat_waiting_since(struct outage *outage, const struct store_req *req,
				    int64_t now);
