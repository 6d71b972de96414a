/*
 * session.h: what the RDMA probe and the health check share: a scratch key, and a way to send
 * requests through one chosen server.
 *
 * Threading: one thread for each session. Everything waits for the store.
 */
#pragma once

#include "s3/client.h"
#include "transport/scratch_key.h"

#define PROBE_SIZE 4096 /* the bytes that a probe transfers */

/* The result of a probe that could not be made, as in an empty bucket that we may not write to. */
#define PROBE_UNTRIED (-ENODATA)

struct probe {
	struct store store; /* sends requests to @server */
	struct s3 *s3;
	struct s3_server *server; /* the caller has a reference; NULL lets the pool choose */
	bool read_only;
	/* The probe runs in the background, beside the mount's own requests. */
	bool in_health_check;
	struct scratch scratch;

	/* These are used by the RDMA probe alone. */
	struct fabric_block *block; /* memory from the fabric that is being probed */
	unsigned windows;	    /* how many PROBE_SIZE buffers of @block have been used */
};

void probe_init(struct probe *probe, struct s3 *s3, struct s3_server *server, bool read_only);

/* Delete whatever the session has written. */
void probe_fini(struct probe *probe);

/*
 * Send @req and wait. A request without a key goes to the scratch key. The caller frees the reply.
 */
int probe_send(struct probe *probe, struct store_req *req, struct err *err);

/*
 * Like probe_send(), but this frees the reply. If @made is set, it receives the ETag of the object
 * that @req has created, with the size set to PROBE_SIZE.
 */
int probe_call(struct probe *probe, struct store_req *req, struct store_object *made,
	       struct err *err);
