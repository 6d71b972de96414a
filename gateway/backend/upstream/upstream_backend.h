/* upstream.h: the back end that keeps nothing, and relays every request to another S3 store. */
#pragma once

#include "backend/backend.h"

#define UPSTREAM_FLAG "--upstream"
#define UPSTREAM_PROFILE_FLAG "--upstream-profile"
#define UPSTREAM_REQUESTS_FLAG "--upstream-requests"

struct upstream_config {
	const char *url;     /* or several, with '+' between */
	const char *profile; /* NULL to sign with the keys in the environment */
	unsigned requests;   /* the most at once */
	unsigned timeout;    /* seconds of silence */
};

/* @config is borrowed until the close. A store that is down just now is no failure. */
int upstream_backend_open(const struct upstream_config *config, struct backend **out,
			  struct err *err);
