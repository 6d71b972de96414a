/* operations.h: the table of S3 operations, and the routing of a request to its handler. */
#pragma once

#include "s3/request/request.h"

/* What the request's path names: nothing, a bucket, or a bucket and a key. */
enum operation_scope {
	ON_SERVICE,
	ON_BUCKET,
	ON_OBJECT,
};

enum {
	/* The operation moves object data, so it may carry an RDMA token. */
	OP_TAKES_TOKEN = 1 << 0,

	/* An x-amz-checksum-* header is the checksum of the object, not of the request's body. */
	OP_CHECKSUM_IS_OF_OBJECT = 1 << 1,
};

struct operation {
	const char *name;
	const char *method;
	enum operation_scope scope;
	unsigned flags;

	/* Each of these may be NULL. The lists are separated by spaces. */
	const char *required_parameter;
	const char *optional_parameters;
	const char *upstream_parameters; /* further optional ones, that only another store serves */
	const char *required_header;
	const char *allowed_headers; /* headers that are exempt from unsupported_headers[] */

	/* The handler to use when the gateway stores the objects itself. */
	struct request_handler handler;

	/* The handler to use when the gateway is a proxy. NULL means forward_other. */
	const struct request_handler *forward;
};

/*
 * Set @req->operation and @req->handler.
 *
 * A parameter or header that asks for an unsupported feature is never silently ignored. With a
 * storage back end, the request gets a 501 reply. With a proxy it is forwarded, since the upstream
 * store may support the feature.
 *
 * Return: 0, or a negative errno with @req->error set.
 */
int operation_find(struct client_request *req);
