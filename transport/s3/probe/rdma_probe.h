/*
 * rdma_probe.h: proves that RDMA tokens work with one server, one operation at a time.
 *
 * A PUT with a token has no body, so a server that ignores the token stores an empty object and
 * replies 200. Therefore each operation must first be seen to move known bytes, and writes do so on
 * a scratch key, before a user's data goes by token.
 *
 * Threading: one thread for each probe. Everything waits for the store.
 */
#pragma once

#include "session.h"

/*
 * Try each operation in the client's current dialect, and fill in @proof. An operation's entry in
 * @results is 0 if it is proved, PROBE_UNTRIED, -EOPNOTSUPP if the server declined the token, or
 * another negative errno.
 *
 * @checksum is either NULL or points to the checksum in the client's dialect. In the second case,
 * if the fabric's servers expect another kind and that kind works, *@checksum is changed to it.
 *
 * Return: 0, or the error with which the fabric failed to provide memory.
 */
int probe_tokens(struct probe *probe, enum checksum_kind *checksum, struct s3_token_proof *proof,
		 int results[STORE_OPS]);
