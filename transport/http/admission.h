/*
 * gate.h: calls take their turn in their lane, in order of arrival, whichever thread has them.
 *
 * Threading: any thread. The lock is a leaf.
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

void admission_init(struct http_admission *admission);
void admission_fini(struct http_admission *admission);

/*
 * Return: whether @call may start. If not, ask again when @multi is woken, and now and then, since
 * a lane also widens with time.
 */
bool admission_enter(struct http_admission *admission, struct http_call *call, CURLM *multi,
		     int64_t now);

/* For every call that has ended, even one that never entered. Its reply is complete. */
void admission_leave(struct http_admission *admission, struct http_call *call, int64_t now);

void admission_status(struct http_admission *admission, int64_t now, struct http_status *out);
