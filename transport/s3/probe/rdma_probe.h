/*
 * probe.h: proving that a fabric works with a server, one operation at a time.
 *
 * A token PUT has no body, so a server that ignores the token stores an empty object and says
 * 200. Each operation therefore has to move known bytes, on a scratch key, before a user's key
 * gets a token.
 *
 * Threading: one thread for each probe. Everything waits for the store.
 */
#pragma once

#include "s3/client.h"
#include "transport/scratch.h"

/* The bucket gave no means of trying, whatever the fabric. */
#define PROBE_UNTRIED (-ENODATA)

struct probe {
	struct store store; /* the client's, through this server alone */
	struct s3 *s3;
	struct s3_server *server; /* the caller holds it; NULL for any that is in use */
	bool read_only;
	bool in_health_check; /* it runs beside the mount's own requests */
	struct scratch scratch;
	struct fabric_block *block; /* of the fabric at hand */
	unsigned windows;	    /* used of it */
};

void probe_init(struct probe *probe, struct s3 *s3, struct s3_server *server, bool read_only);
void probe_fini(struct probe *probe);

/*
 * One request; without a key, for the scratch key. Nothing is kept of the reply but the object that
 * it made, if @made is set.
 */
int probe_call(struct probe *probe, struct store_req *req, struct store_object *made,
	       struct err *err);

/*
 * Try each operation in the client's dialect. Its entry in @results is 0 if it is proved;
 * PROBE_UNTRIED; -EOPNOTSUPP if the server declined; or another failure.
 *
 * If the fabric's servers expect a checksum of their own, and that works, it is put in *@checksum,
 * which must be the dialect's. With NULL there, the dialect's is the only one.
 * Return: 0, or why the fabric gave no memory to try with.
 */
int probe_all(struct probe *probe, enum checksum_kind *checksum, struct s3_token_proof *proof,
	      int results[STORE_OPS]);
