/* fabrics.h: what the fabrics share. */
#pragma once

#include "transport/fabric.h"

/* Fill in @block with fresh anonymous memory, in huge pages where the kernel has them. */
int fabric_block_map(struct fabric *fabric, size_t len, struct fabric_block *block,
		     struct err *err);

/* Add the likeliest cause to a message that memory could not be registered. Return: @error. */
int fabric_explain_lock_limit(struct err *err, int error);

/* @why lasts for good, or is NULL once the fabric works again. Each change is logged. */
void fabric_set_outage(struct fabric *fabric, const char *why);

/* Read the STATUS:BYTES reply in the header @name. */
int fabric_read_reply(const struct fields *headers, const char *name, struct token_reply *out);

bool fabric_host_has_rdma(void);
