/* upstream_backend.h: the proxy back end for --upstream, which stores nothing itself. */
#pragma once

#include "backend/proxy.h"

#define UPSTREAM_FLAG "--upstream"
#define UPSTREAM_PROFILE_FLAG "--upstream-profile"
#define UPSTREAM_REQUESTS_FLAG "--upstream-requests"

struct upstream_config {
	const char *url;     /* one URL, or several with '+' between them */
	const char *profile; /* NULL to sign with the keys in the environment */
	unsigned requests;   /* the most that may be in flight at once */
	unsigned timeout;    /* seconds for which the store may be silent */
};

/*
 * @config must stay valid until the back end is closed. Opening succeeds even if the store is down.
 */
int upstream_backend_open(const struct upstream_config *config, struct proxy **out,
			  struct err *err);
