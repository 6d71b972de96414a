/*
 * monitoring_routes.h: the health check at /-/health and the metrics at /-/metrics. They need no
 * signature. They cannot collide with S3's paths, since no bucket's name starts with "-".
 *
 * Threading: any thread.
 * Blocking:  the health check may wait for the back end.
 */
#pragma once

#include "metrics/metrics.h"

#define STOPPING "the gateway is stopping"

/* The state of the HTTP server, as it is passed to a route's answer(). */
struct gateway_state {
	const struct metrics *metrics;
	struct connection_counts connections;
	bool stopping;
};

struct monitoring_route {
	const char *name; /* reported as the operation in the metrics and the access log */
	const char *path;

	/* Fill in @req->reply. */
	void (*answer)(struct client_request *req, const struct gateway_state *state);
};

/* Return: the route that serves this request, or NULL if it is an S3 request. */
const struct monitoring_route *monitoring_route_find(const char *method, const char *path);
