/* url.h: an http:// or https:// URL, in the parts that a signed request needs. */
#pragma once

#include "base/net.h"

struct http_url {
	char *origin; /* scheme://host[:port]; as in the Host that curl sends, no default port */
	char *host;   /* without a port or brackets */
	char *target; /* the path, and any query */
	uint16_t port;
};

/* Return: 0, -ENOMEM, or -EINVAL, also for a user's name. Never quote @text: it may hold one. */
int http_url_parse(const char *text, struct http_url *out);
void http_url_free(struct http_url *url);
