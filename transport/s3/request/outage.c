#include "outage.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"

/*
 * Failures and ended requests are forgotten after this long. The store may have recovered since,
 * and a new request for the same key no longer counts as a repeat.
 */
#define FORGET_AFTER (5 * SEC)

void outage_init(struct outage *outage)
{
	nosleep_mutex_init(&outage->lock.mutex);
}

void outage_fini(struct outage *outage)
{
	pthread_mutex_destroy(&outage->lock.mutex);
}

static void end_streak(struct failure_streak *streak, int64_t now)
{
	streak->answered_at = now;
	streak->first = 0;
}

void outage_note_answer(struct outage *outage, enum http_class traffic_class, int64_t now)
{
	end_streak(&outage->all, now);
	end_streak(&outage->classes[traffic_class], now);
}

static void extend_streak_locked(struct failure_streak *streak, int64_t stuck_at, int64_t now)
	REQUIRES(outage_lock)
{
	int64_t answered_at = streak->answered_at;

	if (!streak->first || stuck_at > streak->last + FORGET_AFTER)
		streak->first = MAX(stuck_at, answered_at);
	streak->last = now;
}

void outage_note_failure(struct outage *outage, enum http_class traffic_class, int64_t stuck_at,
			 int64_t now)
{
	LOCK_GUARD(&outage->lock);

	extend_streak_locked(&outage->all, stuck_at, now);
	extend_streak_locked(&outage->classes[traffic_class], stuck_at, now);
}

static int64_t failing_since(struct outage *outage, struct failure_streak *streak, int64_t now)
{
	int64_t first = streak->first;

	if (!first)
		return now;

	LOCK_GUARD(&outage->lock);
	return now > streak->last + FORGET_AFTER ? now : first;
}

int64_t outage_call_waiting_since(struct outage *outage, enum http_class traffic_class,
				  int64_t call_start, int64_t now)
{
	int64_t of_all = failing_since(outage, &outage->all, now);
	int64_t of_class = failing_since(outage, &outage->classes[traffic_class], now);

	return MAX(call_start, MIN(of_all, of_class));
}

/*
 * A request that timed out is identified by its object key alone, because when the kernel retries a
 * failed read, it may ask for another range.
 */
static uint64_t id_of_key(const struct store_req *req)
{
	return hash_text(req->key);
}

/*
 * A GET whose RDMA transfer failed is identified by its offset too, because the cache repeats only
 * that range.
 */
static uint64_t id_of_range(const struct store_req *req)
{
	return id_of_key(req) ^ ~req->offset;
}

void outage_note_ended_request(struct outage *outage, const struct store_req *req,
			       int64_t counted_from, int64_t now)
{
	uint64_t id = req->reply.result == -EAGAIN ? id_of_range(req) : id_of_key(req);
	LOCK_GUARD(&outage->lock);

	outage->endings[outage->ending_count++ % OUTAGE_ENDINGS] =
		(struct outage_ended_request){ id, counted_from, now };
	outage->last_ended_at = now;
}

static int64_t search_endings(struct outage *outage, const struct store_req *req, int64_t now)
{
	uint64_t key = id_of_key(req),
		 range = req->route == STORE_ROUTE_HTTP ? id_of_range(req) : key;
	int64_t since = now;
	LOCK_GUARD(&outage->lock);

	for (unsigned i = 0; i < MIN(outage->ending_count, OUTAGE_ENDINGS); i++) {
		const struct outage_ended_request *ending = &outage->endings[i];

		if ((ending->id == key || ending->id == range) &&
		    now <= ending->ended_at + FORGET_AFTER)
			since = MIN(since, ending->counted_from);
	}
	return since;
}

int64_t outage_repeat_waiting_since(struct outage *outage, const struct store_req *req, int64_t now)
{
	bool reads = req->op == STORE_GET || req->op == STORE_HEAD || req->op == STORE_LIST;

	return reads && now <= outage->last_ended_at + FORGET_AFTER
		       ? search_endings(outage, req, now)
		       : now;
}
