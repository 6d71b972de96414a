/*
 * errand.h: a small request that somebody waits for, and what to tell them if it gets nowhere.
 *
 * Threading: any thread but an I/O thread.
 */
#pragma once

#include <semaphore.h>

#include "http.h"

struct http_blocking_request {
	struct http_call http; /* the caller says what to send, and resets it in the end */
	sem_t done;
};

/* Send it ahead of any queue, and a few times more if it gets no answer or a passing fault. */
void http_send_blocking(struct http_engine *engine, struct http_blocking_request *request,
			int64_t deadline);
