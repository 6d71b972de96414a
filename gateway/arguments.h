/* arguments.h: what the command line and the environment ask of the gateway. */
#pragma once

#include "backend/upstream/upstream_backend.h"
#include "base/log.h"
#include "http/server.h"

struct arguments {
	const char *listen;
	const char *root; /* or else the upstream's URL is set */
	struct upstream_config upstream;
	const char *tls_cert, *tls_key; /* both or neither */
	const char *access_log;
	enum log_level log_level;
	union net_addr addr;
	struct key_pair keys;
	struct initiator_config rdma;
	struct connection_limits limits;
	bool help, version;
};

/* @out borrows from @argv. Call before any thread starts. Return: 0 or a negative errno. */
int arguments_parse(int argc, char **argv, struct arguments *out, struct err *err);
