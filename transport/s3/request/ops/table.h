/* table.h: for each store operation, how its HTTP request is built and how its reply is read. */
#pragma once

#include "s3/request/call.h"

struct s3_operation {
	const char *method;
	const char *subresource; /* a query parameter without a value, such as "acl"; or NULL */
	bool on_bucket;		 /* the path has no key */

	/*
	 * Add the operation's own headers and body to @call, and its parameters to @query. If
	 * memory runs out, the "failed" flag of the buffer or list concerned is set. NULL if there
	 * is nothing to add.
	 */
	void (*build)(struct s3_call *call, struct fields *query);

	/*
	 * Check a 2xx reply against the request, and copy what it says into the store reply.
	 * Return: 0; -EBADMSG if the reply is damaged, so that another attempt may do better; or
	 * another negative errno, which is final. The store reply's message explains a failure.
	 */
	int (*read)(struct s3_call *call);
};

extern const struct s3_operation s3_operations[STORE_OPS];
