#include "error_advice.h"

#include <string.h>

/* Go's servers, nginx and Apache answer plain HTTP on a TLS port with a 400 that mentions HTTPS. */
static bool asks_for_tls(const struct http_reply *reply)
{
	const char *body = strbuf_str(&reply->body);

	return reply->status == 400 && strstr(body, "HTTPS") && !strstr(body, "<Error");
}

/* Return: the rest of a message that begins "check SETTING", or NULL if there is no advice. */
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
