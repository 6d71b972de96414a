#include "admission.h"

#include "base/hash.h"
#include "base/thread.h"

void admission_init(struct http_admission *admission, unsigned concurrency)
{
	*admission = (struct http_admission){ 0 };
	nosleep_mutex_init(&admission->lock.mutex);
	ASSUME_LOCKED(&admission->lock);
	for (enum http_class which = 0; which < HTTP_CLASSES; which++)
		admission->limits[which].max = concurrency;
}

void admission_fini(struct http_admission *admission)
{
	pthread_mutex_destroy(&admission->lock.mutex);
}

static void grant_locked(struct concurrency_limit *limit, struct http_slot *slot, int64_t now)
	REQUIRES(http_admission_lock)
{
	slot->state = HTTP_SLOT_GRANTED;
	slot->granted_at = now;
	limit->running++;
}

/*
 * Grant free slots to the calls at the head of the queue, and wake their threads. @asking is the
 * slot that the current thread is asking for, or NULL. That thread needs no waking.
 */
static void admit_locked(struct http_admission *admission, enum http_class which,
			 const struct http_slot *asking, int64_t now) REQUIRES(http_admission_lock)
{
	struct concurrency_limit *limit = &admission->limits[which];

	while (admission->waiting[which] && limit->running < concurrency_limit_get(limit, now)) {
		struct http_slot *slot = admission->waiting[which];

		DL_DELETE(admission->waiting[which], slot);
		grant_locked(limit, slot, now);
		if (slot != asking)
			curl_multi_wakeup(slot->multi);
	}
}

bool admission_enter(struct http_admission *admission, struct http_call *call, CURLM *multi,
		     int64_t now)
{
	struct http_slot *slot = &call->slot;
	LOCK_GUARD(&admission->lock);

	if (slot->state == HTTP_SLOT_NONE && call->urgent) {
		grant_locked(&admission->limits[call->traffic_class], slot, now);
	} else if (slot->state == HTTP_SLOT_NONE) {
		slot->state = HTTP_SLOT_AWAITED;
		slot->multi = multi;
		DL_APPEND(admission->waiting[call->traffic_class], slot);
	}
	admit_locked(admission, call->traffic_class, slot, now);
	return slot->state == HTTP_SLOT_GRANTED;
}

void admission_leave(struct http_admission *admission, struct http_call *call, int64_t now)
{
	bool throttled = call->reply.status == 429 ||
			 (call->reply.status == 503 && !http_may_blame_token(call));
	struct concurrency_limit *limit = &admission->limits[call->traffic_class];
	struct http_slot *slot = &call->slot;
	LOCK_GUARD(&admission->lock);

	if (slot->state == HTTP_SLOT_AWAITED)
		DL_DELETE(admission->waiting[call->traffic_class], slot);
	if (slot->state == HTTP_SLOT_GRANTED) {
		admission->throttled += throttled;
		if (throttled && !call->ignore_throttling)
			concurrency_limit_throttled(limit, slot->granted_at, now);
		else if (!call->reply.error && call->reply.status < 500 && !throttled)
			concurrency_limit_accepted(limit);
		limit->running--;
		admit_locked(admission, call->traffic_class, NULL, now);
	}
	slot->state = HTTP_SLOT_NONE;
}

void admission_status(struct http_admission *admission, int64_t now, struct http_status *out)
{
	LOCK_GUARD(&admission->lock);

	out->throttled = admission->throttled;
	for (enum http_class which = 0; which < HTTP_CLASSES; which++)
		out->limits[which] = concurrency_limit_get(&admission->limits[which], now);
}
