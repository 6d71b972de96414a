/*
 * blocking_request.h: sends one small HTTP request and waits for its reply. It is used to fetch
 * credentials and to ping an endpoint.
 *
 * Threading: any thread but an HTTP I/O thread.
 */
#pragma once

#include <semaphore.h>

#include "http.h"

struct http_blocking_request {
	/* The caller fills in the request, and calls http_call_reset() when done with the reply. */
	struct http_call http;
	sem_t done;
};

/*
 * Send @request without queueing behind the concurrency limit, and wait for the reply. A transient
 * failure is retried a few times.
 */
void http_send_blocking(struct http_engine *engine, struct http_blocking_request *request,
			int64_t deadline);
