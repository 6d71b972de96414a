/*
 * ucx_context.h: starting UCX so that no other user, and no other host, can reach the process.
 *
 * In a program that links this, every System V segment is made with mode 0600.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "transport/ucx_transports.h"

/* As ucp_init(), with only @transports, and the other settings that both programs need. */
ucs_status_t ucx_context_create(const ucp_params_t *params, const struct ucx_transports *transports,
				ucp_context_h *out);
