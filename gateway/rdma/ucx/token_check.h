/*
 * ucx_guard.h: checks on the parts of a token that only UCX should have to understand.
 *
 * UCX trusts them. It aborts on an address of an unknown version, and when a key fails to unpack it
 * releases memory that it never mapped. An honest client brings that about, by freeing a block
 * while a token for it is on its way. These checks cover such accidents, and not forgery.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "base/err.h"
#include "rdma/ucx/shm_segment.h"
#include "transport/token.h"

/* Return: 0, or -EINVAL if the address or the key is not of a shape that UCX packs. */
int ucx_check_token(const struct ucx_token *token, struct err *err);

/*
 * ucp_ep_rkey_unpack() for a token that has passed the check. If the key opens memory on this host,
 * that is attached as @segment, which outlasts the key. Outputs are set only on success.
 */
int ucx_unpack_key(ucp_ep_h ep, const struct ucx_token *token, ucp_rkey_h *out,
		   struct shm_segment *segment, struct err *err);
