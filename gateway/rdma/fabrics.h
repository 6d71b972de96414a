/*
 * fabrics.h: all the initiators of this host, and what their transfers share.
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
	struct numa_home home; /* of the host's NICs, if they have the same */
	struct initiator *initiators[FABRICS_MAX + 1]; /* ends with NULL */

	/* Until when tokens that we may not use, and those that we cannot, go unlogged. */
	_Atomic int64_t next_forbidden_log, next_unusable_log;
};

/* Logs which fabrics there are, and why not the others. Having none is no error. */
int fabrics_open(const struct initiator_config *config, struct fabrics **out, struct err *err);
void fabrics_close(struct fabrics *fabrics); /* until here, @config is borrowed */

/* Whether the header is a token of any dialect, be it one that we do not speak. */
bool is_token_header(const char *name);

/* Return: the initiator that takes such tokens, or NULL. */
struct initiator *fabrics_find(const struct fabrics *fabrics, const char *token_header);
