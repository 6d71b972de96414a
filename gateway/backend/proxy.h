/*
 * proxy.h: the interface of a back end that forwards whole requests to another S3 store.
 *
 * A proxy gets the client's own method, query and headers, and fills in the reply itself. Parsing
 * them into the operations of storage.h and back would lose whatever the gateway does not know,
 * such as versions, continuation tokens and the quirks of the store.
 *
 * Threading: any thread, many at once.
 * Blocking:  begin() and finish() may sleep.
 * Errors:    a negative errno, with @error set. If the store itself refused the request, its reply
 *            has been filled in and @error->from_upstream is set.
 */
#pragma once

#include "backend/backend.h"
#include "backend/client_reply.h"
#include "backend/object.h"

/*
 * Everything that this points to must stay valid until both the writer and the reply's content have
 * been closed.
 */
struct proxy_request {
	const char *method;
	struct object_name name;      /* either member may be NULL */
	const struct fields *query;   /* decoded */
	const struct fields *headers; /* with names in lower case */
	uint64_t body_size;
	enum checksum_kind checksum_kind; /* of the checksum that finish() will be given */
	int client_socket;		  /* watched, to notice if the client hangs up */
	struct client_reply *reply;
};

struct proxy {
	struct backend backend;
	const struct proxy_ops *ops;
};

struct proxy_ops {
	/* Start a request. Write its body, which may be empty, to *@out, and then call finish(). */
	int (*begin)(struct proxy *proxy, const struct proxy_request *request,
		     struct body_writer **out, struct s3_error *error);

	/*
	 * Complete the request, wait for the store, and fill in the reply's status, headers and
	 * content. The caller has written the whole body and verified @checksum against it.
	 * @checksum may be NULL if the request's checksum_kind is CHECKSUM_NONE.
	 */
	int (*finish)(struct body_writer *writer, const struct checksum_value *checksum,
		      struct s3_error *error);

	/* The number of requests that are being forwarded. Never sleeps. */
	unsigned (*count_requests)(struct proxy *proxy);
};
