#include "blocking_request.h"

#include <string.h>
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

/* Go's servers, nginx and Apache say so in plain HTTP, with a 400. */
static bool asks_for_tls(const struct http_reply *reply)
{
	const char *body = strbuf_str(&reply->body);

	return reply->status == 400 && strstr(body, "HTTPS") && !strstr(body, "<Error");
}

/* Return: what follows "check SETTING". */
static const char *advice_for(const struct http_reply *reply)
{
	if (!reply->error)
		return asks_for_tls(reply) ? ": this port needs https://" : NULL;
	switch (reply->code) {
	case CURLE_COULDNT_RESOLVE_PROXY:
		return ", and the variables http_proxy, https_proxy and no_proxy";
	case CURLE_COULDNT_RESOLVE_HOST:
		return ", and that this host can look up that name";
	case CURLE_COULDNT_CONNECT:
		return ", and that the server is running";
	case CURLE_PEER_FAILED_VERIFICATION:
		return " for the name in the certificate, and give its authority with ca_bundle=";
	case CURLE_SSL_CACERT_BADFILE:
		return ", and that ca_bundle= or AWS_CA_BUNDLE names certificates in PEM form";
	case CURLE_SSL_CONNECT_ERROR:
		return ": a port without TLS needs http://";
	case CURLE_GOT_NOTHING:
	case CURLE_RECV_ERROR:
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_WEIRD_SERVER_REPLY:
		return ": a port with TLS needs https://";
	default:
		return ", its choice of http:// or https://, and any firewall on the way";
	}
}

bool http_advise(const struct http_reply *reply, const char *setting, struct strbuf *out)
{
	const char *advice = advice_for(reply);

	if (advice)
		strbuf_printf(out, "check %s%s", setting, advice);
	return advice;
}
