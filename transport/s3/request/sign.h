/*
 * sign.h: the URL and the SigV4 signature of an attempt. The relay uses these steps too.
 *
 * In both functions @path is percent-encoded already, and @query is not.
 */
#pragma once

#include "call.h"

/* Set the URL, the Host header and the address to connect to. */
void s3_address(struct s3_call *call, const char *path, const struct fields *query);

/* Sign the request. The signature covers the headers that have been added so far. */
int s3_sign(struct s3_call *call, const char *path, const struct fields *query,
	    const char *payload_hash);
