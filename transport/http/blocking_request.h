/*
 * blocking_request.h: sends one small HTTP request and waits for its reply. It serves for fetching
 * credentials and for pinging an endpoint.
 *
 * Threading: any thread but an I/O thread.
 */
#pragma once

#include <semaphore.h>

#include "http.h"

struct http_blocking_request {
	struct http_call http; /* the caller fills in the request, and resets it afterwards */
	sem_t done;
};

/*
 * Send @request ahead of any queue, and wait. It is retried a few times after a transient failure.
 */
void http_send_blocking(struct http_engine *engine, struct http_blocking_request *request,
			int64_t deadline);
