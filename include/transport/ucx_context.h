/*
 * ucx_context.h: starts UCX so that, by default, no other user or host can reach the process.
 *
 * Linking this module replaces shmget(), so that every System V segment that the program creates is
 * private to its user.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "transport/ucx_transports.h"

/*
 * Call ucp_init() with only @transports enabled, and with the UCX settings that the mount and the
 * gateway have in common.
 */
ucs_status_t ucx_context_create(const ucp_params_t *params, const struct ucx_transports *transports,
				ucp_context_h *out);
