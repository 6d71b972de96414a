/*
 * outage.h: keeps a program from waiting one time-out after another while the store is down.
 *
 * Usually a request's time-out starts when it is submitted. In two cases the start is backdated, so
 * that time already spent waiting counts against the time-out:
 *
 * - The store has answered nothing for a while, and the system call that the request works for (see
 *   store_set_call_start()) has been waiting meanwhile.
 * - The request repeats one that has just ended. The kernel asks a second time for a page or a name
 *   that it could not get, and the cache asks again by HTTP after a token has failed.
 *
 * Threading: any thread. The lock is a leaf, and is not taken while the store is healthy.
 */
#pragma once

#include <stdatomic.h>

#include "base/lock.h"
#include "http/http.h"
#include "transport/store.h"

#define OUTAGE_ENDINGS 1024 /* as many system calls as can be stuck at once */

LOCK_CLASS(outage_lock);

/* A run of failed attempts, with no answer from the store between them. */
struct failure_streak {
	/* When the first of the attempts stopped making progress; 0 if there is no streak. */
	_Atomic int64_t first;
	int64_t last GUARDED_BY(outage_lock); /* when the latest of them ended */
	_Atomic int64_t answered_at;
};

struct outage {
	struct outage_lock lock;

	/*
	 * There is a streak for each traffic class as well as one for all, because a store that has
	 * lost its quorum may answer reads but no writes.
	 */
	struct failure_streak all, classes[HTTP_CLASSES];

	/* A ring of recently ended requests that are likely to be repeated. */
	struct outage_ended_request {
		uint64_t id;
		int64_t counted_from, ended_at;
	} endings[OUTAGE_ENDINGS] GUARDED_BY(outage_lock);
	unsigned ending_count GUARDED_BY(outage_lock);
	_Atomic int64_t last_ended_at;
};

void outage_init(struct outage *outage); /* @outage must be zeroed */
void outage_fini(struct outage *outage);

/* Record that the store has answered an attempt. */
void outage_note_answer(struct outage *outage, enum http_class traffic_class, int64_t now);
/* Record that an attempt has failed, after making no progress since @stuck_at. */
void outage_note_failure(struct outage *outage, enum http_class traffic_class, int64_t stuck_at,
			 int64_t now);

/*
 * Return: the time since which a system call that began at @call_start has been waiting for a
 * failing store, or @now if the store is not failing.
 */
int64_t outage_call_waiting_since(struct outage *outage, enum http_class traffic_class,
				  int64_t call_start, int64_t now);

/* Record that @req has run out of time or has ended with -EAGAIN, so it may be repeated. */
void outage_note_ended_request(struct outage *outage, const struct store_req *req,
			       int64_t counted_from, int64_t now);

/*
 * Return: if @req repeats a request that has just ended, the time at which that request's time-out
 * began; otherwise @now.
 */
int64_t outage_repeat_waiting_since(struct outage *outage, const struct store_req *req,
				    int64_t now);
