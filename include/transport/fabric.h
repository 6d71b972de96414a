/*
 * fabric.h: the ways by which a server can reach our memory.
 *
 * The mount is the passive side: a fabric provides blocks and names windows of them in tokens,
 * and the server moves the bytes. Plain HTTP is the fabric that has no tokens.
 *
 * Threading: any thread.
 */
#pragma once

#include "base/err.h"
#include "base/fields.h"
#include "transport/token.h"

struct fabric {
	const struct fabric_ops *ops;
};

/* Memory that is registered as a whole, under one key. */
struct fabric_block {
	struct fabric *fabric;
	char *base;
	size_t len;
};

struct fabric_window {
	const struct fabric_block *block; /* NULL for memory that no fabric provided */
	void *addr;
	size_t len;
};

struct fabric_config {
	union net_addr local, peer;	 /* the two ends of an HTTP connection to the store */
	const union net_addr *rdma_addr; /* the user's choice of NIC address, or NULL */
	bool fast_only;			 /* refuse to emulate RDMA over TCP */
};

struct fabric_ops {
	const char *name;
	const char *token_header; /* NULL if there are no tokens */

	/* These may sleep. All blocks are withdrawn before close(). */
	int (*open)(const struct fabric_config *config, struct fabric **out, struct err *err);
	void (*close)(struct fabric *fabric);
	int (*provide)(struct fabric *fabric, size_t len, struct fabric_block **out,
		       struct err *err);

	/*
	 * Free a block. This is the fence: once it returns, no token that named the block can
	 * reach memory that is in use, however late it arrives.
	 */
	void (*withdraw)(struct fabric_block *block);

	/*
	 * These never sleep. token() returns -ENODEV if the fabric has failed for good, and reply()
	 * -ENOENT if the server gave none.
	 */
	int (*token)(const struct fabric_window *window, struct strbuf *out);
	int (*reply)(const struct fields *headers, struct token_reply *out);
};

/* The fabrics with tokens, best first, up to a NULL. One left out of the build fails to open. */
extern const struct fabric_ops *const fabric_table[];

const struct fabric_ops *fabric_by_name(const char *name);

/* Always there, and needs neither opening nor closing. Its memory is not pinned. */
struct fabric *fabric_http(void);
