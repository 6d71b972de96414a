/*
 * ucx_transports.h: which of its transports UCX may use, in the mount and in the gateway.
 *
 * On a network transport a UCX worker reads and writes any address of its process for whoever
 * connects, with no key. So there is only shared memory unless the operator names others. UCX_TLS
 * does not count as naming them: clusters set it for MPI, in every user's environment.
 */
#pragma once

/* Not POSIX shared memory, whose key is a descriptor's number and so can come to name another. */
#define UCX_DEFAULT_TRANSPORTS "sysv"

struct ucx_transports {
	char names[128]; /* with commas between, as UCX takes them; empty if none were named */
};

/*
 * @text has UCX's names, with '+' or ',' between them. Return: 0, or -EINVAL. That is also the
 * answer to "all" and "^NAME", which would turn transports on without naming them.
 */
int ucx_transports_parse(const char *text, struct ucx_transports *out);
