/* forward.h: forwarding one request to the upstream store, and streaming its reply back. */
#pragma once

#include "backend/proxy.h"

/* These are begin() and finish() of struct proxy_ops. */
int upstream_begin(struct proxy *proxy, const struct proxy_request *request,
		   struct body_writer **out, struct s3_error *error);
int upstream_finish(struct body_writer *writer, const struct checksum_value *checksum,
		    struct s3_error *error);
