/*
 * fabrics.h: the RDMA fabrics that work on this host, and the state that all their transfers share.
 *
 * Threading: any thread, many at once.
 */
#pragma once

#include <stdatomic.h>

#include "base/numa.h"
#include "rdma/common/initiator.h"

#define FABRICS_MAX 2

struct fabrics {
	struct bounce_pool buffers;
	/* The NUMA node of the host's RDMA NICs, if they are all on the same one. */
	struct numa_locality home;
	struct initiator *initiators[FABRICS_MAX + 1]; /* ends with NULL */

	/*
	 * Rate limits for the warning about a declined token: the earliest time at which it may be
	 * logged again. Tokens that the access rules forbid have one limit, and all other declined
	 * tokens share the other.
	 */
	_Atomic int64_t next_forbidden_log, next_unusable_log;
};

/*
 * Open every fabric of this build, and log the reason for each one that fails. It is not an error
 * if none opens. @config is borrowed until fabrics_close().
 */
int fabrics_open(const struct initiator_config *config, struct fabrics **out, struct err *err);
void fabrics_close(struct fabrics *fabrics);

/* Whether a header with this name carries an RDMA token, even of a kind that we do not support. */
bool is_token_header(const char *name);

/* Return: the open initiator whose tokens come in the header @token_header, or NULL. */
struct initiator *fabrics_find(const struct fabrics *fabrics, const char *token_header);
