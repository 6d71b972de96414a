/*
 * rdma_probe.h: proves that RDMA tokens work with one server, one operation at a time.
 *
 * A PUT with a token has no body, so a server that ignores the token stores an empty object and
 * replies 200. So before a user's data goes by RDMA, each operation must be seen to move known
 * bytes correctly. Writes are tested on a scratch key.
 *
 * Threading: one thread for each probe. Everything waits for the store.
 */
#pragma once

#include "session.h"

/*
 * Try each operation with the client's current fabric and token header, and fill in @proof. An
 * operation's entry in @results is 0 if it works, PROBE_UNTRIED if it could not be tried,
 * -EOPNOTSUPP if the server declined the token, or another negative errno.
 *
 * @checksum is NULL to keep the kind of checksum, or else points to s3->dialect.checksum. If the
 * fabric's servers expect another kind and that kind works, *@checksum is changed to it.
 *
 * Return: 0, or the error with which the fabric failed to provide memory.
 */
int probe_tokens(struct probe *probe, enum checksum_kind *checksum, struct s3_token_proof *proof,
		 int results[STORE_OPS]);
