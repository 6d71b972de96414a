#include "blocking_request.h"

#include <unistd.h>

#include "base/clock.h"

#define PAUSE (50 * MSEC)

enum {
	ATTEMPTS = 4
};

static void on_done(struct http_call *http)
{
	sem_post(&container_of(http, struct http_blocking_request, http)->done);
}

static bool is_transient(const struct http_reply *reply)
{
	if (reply->error)
		return !reply->permanent;
	return reply->status == 429 || (reply->status >= 500 && reply->status != 501);
}

void http_send_blocking(struct http_engine *engine, struct http_blocking_request *request,
			int64_t deadline)
{
	struct http_call *http = &request->http;
	int attempts = 0;

	sem_init(&request->done, 0, 0);
	http->done = on_done;
	http->urgent = http->ignore_throttling = true;
	http->deadline = deadline;
	http->stall_timeout = FOREVER;
	do {
		http_call_reset(http);
		http->not_before = clock_now() + attempts++ * PAUSE;
		http_submit(engine, http);
		TEMP_FAILURE_RETRY(sem_wait(&request->done));
	} while (attempts < ATTEMPTS && is_transient(&http->reply) &&
		 clock_now() + (attempts + 1) * PAUSE < deadline);
	sem_destroy(&request->done);
}
