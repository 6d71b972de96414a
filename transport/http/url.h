/* url.h: an http:// or https:// URL, in the parts that a signed request needs. */
#pragma once

#include "base/net.h"

struct http_url {
	char *origin; /* scheme://host[:port], without a default port, as in curl's Host header */
	char *host;   /* without a port or brackets */
	char *target; /* the path, and any query */
	uint16_t port;
};

/*
 * Return: 0, -ENOMEM or -EINVAL. A URL with a user name or password is invalid. Never put @text in
 * a message, as it may contain a password.
 */
int http_url_parse(const char *text, struct http_url *out);
void http_url_free(struct http_url *url);
