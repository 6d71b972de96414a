/*
 * token_check.h: checks the worker address and the packed remote key (rkey) of a token before UCX
 * sees them.
 *
 * UCX does not validate either. It aborts on an address of an unknown version. When an rkey fails
 * to unpack, UCX releases memory that it never mapped. Even a well-behaved client can make the
 * unpacking fail, by freeing a block of memory while a token for that block is in flight. These
 * checks protect against such accidents. They do not protect against a forged token.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "base/err.h"
#include "rdma/ucx/shm_segment.h"
#include "transport/token.h"
#include "transport/ucx_transports.h"

/*
 * Return: 0, or -EINVAL if the worker address or the rkey does not have the layout that UCX
 * produces.
 */
int ucx_check_token(const struct ucx_token *token, struct err *err);

/*
 * Call ucp_ep_rkey_unpack() for a token that has passed ucx_check_token(). @transports are those of
 * the context that @ep belongs to.
 *
 * If the rkey is for shared memory on this host, that memory is also attached as @segment, which
 * stays valid after the rkey is destroyed. @out and @segment are set only on success.
 */
int ucx_unpack_key(ucp_ep_h ep, const struct ucx_transports *transports,
		   const struct ucx_token *token, ucp_rkey_h *out, struct shm_segment *segment,
		   struct err *err);
