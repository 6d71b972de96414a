/*
 * session.h: what the RDMA probe and the health check share: a scratch key, and a way to send
 * requests through one chosen server.
 *
 * Threading: one thread for each session. Everything waits for the store.
 */
#pragma once

#include "s3/client.h"
#include "transport/scratch_key.h"

#define PROBE_SIZE 4096 /* of the data in a probe's transfer */

/* The result of a probe that could not be made, as in an empty bucket that we may not write to. */
#define PROBE_UNTRIED (-ENODATA)

struct probe {
	struct store store; /* sends requests to @server */
	struct s3 *s3;
	struct s3_server *server; /* the caller has a reference; NULL lets the pool choose */
	bool read_only;
	bool in_health_check; /* it runs in the background, beside the mount's own requests */
	struct scratch scratch;

	/* These are used by the RDMA probe alone. */
	struct fabric_block *block; /* memory from the fabric that is being probed */
	unsigned windows;	    /* how many windows of @block have been named in tokens */
};

void probe_init(struct probe *probe, struct s3 *s3, struct s3_server *server, bool read_only);

/* Delete whatever the session has written. */
void probe_fini(struct probe *probe);

/*
 * Send @req and wait. A request without a key goes to the scratch key. The caller frees the reply.
 */
int probe_send(struct probe *probe, struct store_req *req, struct err *err);

/*
 * The same, but this frees the reply. If @made is set, it receives the object that @req has
 * created, which is taken to have PROBE_SIZE bytes.
 */
int probe_call(struct probe *probe, struct store_req *req, struct store_object *made,
	       struct err *err);
