/*
 * ucx_transports.h: the list of transports that UCX may use, in the mount and in the gateway.
 *
 * On a network transport, a UCX worker lets anybody who connects read and write any address of its
 * process, without a remote key. So only shared memory is enabled unless the operator names other
 * transports with the ucx_transports option. We ignore UCX_TLS, because clusters set it in every
 * user's environment for MPI.
 */
#pragma once

#include <stdbool.h>

/*
 * System V shared memory only. A remote key for POSIX shared memory contains a file descriptor
 * number, so a stale remote key could open whichever file has since been given that descriptor.
 */
#define UCX_DEFAULT_TRANSPORTS "sysv"

struct ucx_transports {
	char names[128]; /* separated by commas, as UCX takes them; empty for the default */
};

/*
 * Parse a list of UCX's transport names, separated by '+' or ','.
 * Return: 0 or -EINVAL. "all" and "^NAME" are invalid, because they would enable transports that
 * the operator has not named.
 */
int ucx_transports_parse(const char *text, struct ucx_transports *out);

/* Whether System V shared memory is among @transports. */
bool ucx_transports_have_sysv(const struct ucx_transports *transports);
