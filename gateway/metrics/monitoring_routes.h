/*
 * routes.h: the paths that are not S3's, and need no signature. No bucket's name starts with "-".
 *
 * Threading: any thread.
 * Blocking:  an answer may wait for storage.
 */
#pragma once

#include "metrics/metrics.h"

#define STOPPING "the gateway is stopping"

struct gateway_state {
	const struct metrics *metrics;
	bool stopping;
};

struct monitoring_route {
	const char *name, *path;
	void (*answer)(struct client_request *req,
		       const struct gateway_state *state); /* sets the reply */
};

/* Return: NULL if the request is for S3. */
const struct monitoring_route *monitoring_route_find(const char *method, const char *path);
