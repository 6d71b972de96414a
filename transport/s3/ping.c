/*
 * ping.c: sends an unsigned HEAD, to learn without credentials whether an endpoint can be reached
 * and what its clock says.
 */
#include <stdio.h>

#include "client.h"
#include "http/blocking_request.h"
#include "http/error_advice.h"
#include "s3/endpoints/addressing.h"

static int read_ping_reply(const struct s3 *s3, const struct s3_endpoint *endpoint,
			   const struct http_reply *reply, struct s3_ping_reply *out,
			   struct err *err)
{
	const char *text = fields_get(&reply->headers, "date");
	struct strbuf advice = { 0 };
	time_t date;

	if (reply->error) {
		http_advise(reply, s3_endpoint_setting(&s3->config), &advice);
		err_format(err, "cannot reach %s: %s (%s)", endpoint->url.origin, reply->err.msg,
			   strbuf_str(&advice));
		strbuf_free(&advice);
		return reply->error;
	}
	*out = (struct s3_ping_reply){ .local = reply->local, .peer = reply->peer };
	snprintf(out->origin, sizeof(out->origin), "%s", endpoint->url.origin);
	out->dated = text && date_parse(DATE_HTTP, text, &date) == 0;
	if (out->dated)
		out->skew = date - time(NULL);
	return 0;
}

static int ping(struct s3 *s3, const struct s3_endpoint *endpoint, struct s3_ping_reply *out,
		struct err *err)
{
	struct fields headers = { 0 };
	struct strbuf url = { 0 };
	struct http_blocking_request request = { .http = { .method = "HEAD",
							   .headers = &headers } };
	int ret;

	s3_add_origin(&url, endpoint, endpoint->url.origin);
	strbuf_printf(&url, "/%s", endpoint->virtual_host ? "" : s3->config.bucket);
	request.http.url = url.data;
	if (strbuf_error(&url)) {
		ret = err_nomem(err);
	} else {
		http_send_blocking(s3->http, &request, clock_now() + s3_first_timeout(&s3->config));
		ret = read_ping_reply(s3, endpoint, &request.http.reply, out, err);
	}
	http_call_reset(&request.http);
	strbuf_free(&url);
	return ret;
}

int s3_ping(const struct s3_config *config, struct s3_ping_reply *out, struct err *err)
{
	struct err later;
	struct s3 *s3;
	int ret = s3_create_keyless(config, &s3, err);

	if (ret)
		return ret;
	ret = ping(s3, s3->pool.endpoints, out, err);
	for (unsigned i = 1; ret && i < s3->pool.endpoint_count; i++)
		if (ping(s3, &s3->pool.endpoints[i], out, &later) == 0)
			ret = 0;
	s3_close(s3);
	return ret;
}
