#include "sign.h"

#include <string.h>

#include "base/clock.h"
#include "s3/endpoints/addressing.h"
#include "transport/sigv4.h"

void s3_address(struct s3_call *call, const char *path, const struct fields *query)
{
	const struct s3_endpoint *endpoint = call->attempt.server->endpoint;
	const char *moved = call->attempt.corrections.origin;

	s3_add_origin(&call->attempt.url, endpoint, *moved ? moved : endpoint->url.origin);
	if (!call->attempt.url.failed)
		fields_add(&call->attempt.headers, "host",
			   strrchr(call->attempt.url.data, '/') + 1);
	strbuf_printf(&call->attempt.url, "%s%s", path, query->count ? "?" : "");
	sigv4_query(&call->attempt.url, query);
	call->http.url = call->attempt.url.data;
	s3_server_route(call->attempt.server, &call->http);
	if (*moved)
		call->http.address = (union net_addr){ 0 };
}

int s3_sign(struct s3_call *call, const char *path, const struct fields *query,
	    const char *payload_hash)
{
	char date[DATE_SIZE];
	struct sigv4_request request = {
		.scope = { .time = date, .region = s3_region(call), .service = "s3" },
		.method = call->http.method,
		.path = path,
		.query = query,
		.headers = &call->attempt.headers,
		.payload_hash = payload_hash,
	};

	date_format(DATE_AMZ, time(NULL) + call->attempt.corrections.skew, date);
	fields_add(&call->attempt.headers, "x-amz-date", date);
	fields_add(&call->attempt.headers, "x-amz-content-sha256", payload_hash);
	return aws_keys_sign(call->attempt.keys, &request, &call->attempt.headers);
}
