/*
 * gate.h: calls take their turn in their lane, in order of arrival, whichever thread has them.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <pthread.h>

#include "concurrency_limit.h"
#include "http.h"

struct gate {
	pthread_mutex_t lock;
	struct lane lanes[HTTP_LANES];
	struct http_turn *waiting[HTTP_LANES];
	uint64_t throttled;
};

void gate_init(struct gate *gate);
void gate_fini(struct gate *gate);

/*
 * Return: whether @call may start. If not, ask again when @multi is woken, and now and then, since
 * a lane also widens with time.
 */
bool gate_enter(struct gate *gate, struct http_call *call, CURLM *multi, int64_t now);

/* For every call that has ended, even one that never entered. Its reply is complete. */
void gate_leave(struct gate *gate, struct http_call *call, int64_t now);

void gate_status(struct gate *gate, int64_t now, struct http_status *out);
