/* common.h: helpers that the mount's fabrics share. */
#pragma once

#include "transport/fabric.h"

/* Fill in @block with fresh anonymous memory, in huge pages where the kernel has them. */
int fabric_block_map(struct fabric *fabric, size_t len, struct fabric_block *block,
		     struct err *err);

/*
 * Append the value of RLIMIT_MEMLOCK, if there is a limit, to the message in @err. That limit is
 * the usual reason why memory cannot be registered. Return: @error.
 */
int fabric_explain_lock_limit(struct err *err, int error);

/*
 * Record why the fabric is out of order, or pass NULL once it works again. Each change is logged.
 * @why is not copied, so it must be a static string.
 */
void fabric_set_outage(struct fabric *fabric, const char *why);

/* Parse the server's STATUS:BYTES answer to a token, from the response header @name. */
int fabric_read_reply(const struct fields *headers, const char *name, struct token_reply *out);

bool fabric_host_has_rdma(void);
