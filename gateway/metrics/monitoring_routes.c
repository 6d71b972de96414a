#include "metrics/monitoring_routes.h"

#include <string.h>

#include "base/prometheus.h"
#include "s3/request/reply.h"

static void finish(struct client_request *req, unsigned status, const char *type)
{
	req->reply.status = status;
	fields_add(&req->reply.headers, "Content-Type", type);
	fields_add(&req->reply.headers, "Cache-Control", "no-store");
	if (req->reply.headers.failed || req->reply.document.failed) {
		s3_error_format(&req->error, S3_ERR_SLOW_DOWN, "out of memory");
		reply_error(req);
	}
}

static void answer_health(struct client_request *req, const struct gateway_state *state)
{
	struct backend *backend = req->service->backend;
	struct err why = { STOPPING };
	bool well = !state->stopping && !backend->ops->check_health(backend, &why);

	strbuf_printf(&req->reply.document, "%s\n", well ? "ok" : why.msg);
	finish(req, well ? 200 : 503, "text/plain; charset=utf-8");
}

static void answer_metrics(struct client_request *req, const struct gateway_state *state)
{
	metrics_write(state->metrics, &state->connections, &req->reply.document);
	finish(req, 200, PROMETHEUS_CONTENT_TYPE);
}

const struct monitoring_route *monitoring_route_find(const char *method, const char *path)
{
	static const struct monitoring_route routes[] = {
		{ "Health", "/-/health", answer_health },
		{ "Metrics", "/-/metrics", answer_metrics },
	};

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (strcmp(path, routes[i].path) == 0 &&
		    (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0))
			return &routes[i];
	return NULL;
}
