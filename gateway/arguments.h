/*
 * arguments.h: parsing the gateway's command line, and reading its credentials from the
 * environment.
 */
#pragma once

#include "backend/upstream/upstream_backend.h"
#include "base/log.h"
#include "http/server.h"

struct arguments {
	const char *listen;
	const char *root; /* exactly one of this and @upstream.url is set */
	struct upstream_config upstream;
	const char *tls_cert, *tls_key; /* either both are set, or neither */
	const char *access_log;
	enum log_level log_level;
	union net_addr addr; /* parsed from @listen */
	struct key_pair keys;
	struct initiator_config rdma;
	struct connection_limits limits;
	bool help, version;
};

/*
 * Call before any thread starts. @out points into @argv and the environment.
 * Return: 0, or a negative errno with @err set.
 */
int arguments_parse(int argc, char **argv, struct arguments *out, struct err *err);
