/*
 * admission.h: queues the calls that exceed the concurrency limit of their traffic class.
 *
 * A call runs only while it holds a slot, which is one place within that limit. Slots are granted
 * in order of arrival, across all I/O threads.
 *
 * Threading: any thread. No other lock is taken under this module's lock.
 */
#pragma once

#include "base/lock.h"
#include "concurrency_limit.h"
#include "http.h"

LOCK_CLASS(http_admission_lock);

struct http_admission {
	struct http_admission_lock lock;
	struct concurrency_limit limits[HTTP_CLASSES] GUARDED_BY(http_admission_lock);
	struct http_slot *waiting[HTTP_CLASSES] GUARDED_BY(http_admission_lock);
	uint64_t throttled GUARDED_BY(http_admission_lock);
};

/* @concurrency is the highest limit of each traffic class. */
void admission_init(struct http_admission *admission, unsigned concurrency);
void admission_fini(struct http_admission *admission);

/*
 * Ask for a slot. Return: whether @call now holds one. If not, ask again when @multi, the calling
 * thread's multi handle, is woken. Also ask periodically, since a lowered limit rises with time.
 */
bool admission_enter(struct http_admission *admission, struct http_call *call, CURLM *multi,
		     int64_t now);

/*
 * Give back the call's slot, and adjust the limit according to whether the store throttled the
 * call. Call this for every call that has ended, even if it never asked for a slot.
 */
void admission_leave(struct http_admission *admission, struct http_call *call, int64_t now);

void admission_status(struct http_admission *admission, int64_t now, struct http_status *out);
