/*
 * fabric.h: the interface of the fabrics, which let a server read and write our memory by RDMA.
 *
 * The mount is the passive side. A fabric allocates and registers blocks of memory, and makes
 * tokens, each of which names a range (a "window") of one block. The token goes in a request's
 * headers, and the server moves the bytes. Plain HTTP is modelled as a fabric that has no tokens.
 *
 * Threading: any thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/checksum.h"
#include "base/err.h"
#include "base/fields.h"
#include "base/numa.h"
#include "base/shared_segment.h"
#include "base/subnet.h"
#include "transport/token.h"
#include "transport/ucx_transports.h"

/* The default DC access key. Every known server uses it unless configured otherwise. */
#define FABRIC_DC_KEY 0xffeeddcc
/* The default limit on the number of connections that the rc fabric accepts. */
#define FABRIC_CONNECTIONS 1024

/* An open fabric. Each implementation embeds this in its own state. */
struct fabric {
	const struct fabric_ops *ops;
	/* Why the fabric is out of order, such as a port that is down; or NULL while it works. */
	_Atomic(const char *) outage;
	struct numa_locality home; /* the NUMA node of its NIC */
	bool pins;		   /* import_block() faults in and locks all of a block's pages */
};

/* Memory that is registered as a whole, under one remote key (rkey). */
struct fabric_block {
	struct fabric *fabric;
	char *base;
	size_t len;
	/*
	 * If the block is shared memory, this is the huge page mapping that contains @base.
	 * Otherwise it is all zero. Call huge_map_fault_in() on each range of the mapping before
	 * the first write to that range.
	 */
	struct huge_map shared;
	/*
	 * The server needs a program's permission to reach this block. So if a token for it fails,
	 * that says nothing about the fabric.
	 */
	bool program_controls_access;
};

/* The range of memory that one request transfers. */
struct fabric_window {
	/* NULL if the memory is not in a block, in which case it has to go by HTTP. */
	const struct fabric_block *block;
	void *addr;
	size_t len;
};

/* The mount options for RDMA. FABRIC_SETTINGS_DEFAULT chooses everything automatically. */
struct fabric_settings {
	/* For dc and rc: the device, port and local address to use. Zero means any. */
	const char *device;
	uint32_t port;
	union net_addr addr;

	/* For dc only. */
	int gid_index;
	uint64_t dc_key;
	const char *token_header;

	/* For rc only: who may connect to us, and how many connections we accept. */
	struct subnets allowed;
	uint32_t connections;

	/* For ucx only. */
	struct ucx_transports ucx_transports;
};

#define FABRIC_SETTINGS_DEFAULT                                                                    \
	{                                                                                          \
		.gid_index = -1, .dc_key = FABRIC_DC_KEY, .connections = FABRIC_CONNECTIONS        \
	}

struct fabric_config {
	const struct fabric_settings *settings; /* borrowed until close() */
	const char *const *store_names;		/* the endpoints' host names, ending with NULL */
	union net_addr local, peer; /* the two ends of an HTTP connection to the store */
	/*
	 * Which usable RDMA port to open, by rank: 0 is the likeliest to reach the store, 1 the
	 * second likeliest, and so on.
	 */
	unsigned choice;
};

struct fabric_ops {
	const char *name;
	const char *token_header; /* NULL if there are no tokens */
	/* The checksum that this fabric's servers require, if they require a particular one. */
	enum checksum_kind checksum;
	bool has_ports;	    /* open() can choose among ports, by the config's @choice */
	bool header_varies; /* the user may override @token_header in the settings */

	/*
	 * These may sleep. alloc_block() allocates and registers a block of @len bytes. Every block
	 * must be freed before close().
	 */
	int (*open)(const struct fabric_config *config, struct fabric **out, struct err *err);
	void (*close)(struct fabric *fabric);
	int (*alloc_block)(struct fabric *fabric, size_t len, struct fabric_block **out,
			   struct err *err);

	/*
	 * The two ways to fence a block, that is, to revoke the access that its tokens give. After
	 * either, no earlier token for the block can reach memory that is in use, however late its
	 * transfer arrives. Both may sleep.
	 *
	 * free_block() deregisters the block and frees it.
	 *
	 * rekey() gives the block a new remote key and keeps its bytes in place. It is NULL if the
	 * fabric cannot do that. If it fails, the caller may only copy the bytes out and then free
	 * the block.
	 */
	void (*free_block)(struct fabric_block *block);
	int (*rekey)(struct fabric_block *block, struct err *err);

	/*
	 * import_block() registers memory that belongs to a program, and release_block() undoes
	 * that. @memory must stay mapped in between. @name is that of its segment, or NULL if the
	 * segment is in another IPC namespace. Set @exposed if a transfer for one of the block's
	 * tokens may still arrive. Both may sleep, and both are NULL if there are no tokens.
	 */
	int (*import_block)(struct fabric *fabric, const struct huge_map *memory,
			    const struct segment_name *name, struct fabric_block **out,
			    struct err *err);
	void (*release_block)(struct fabric_block *block, bool exposed);

	/*
	 * These never sleep. token() appends the token for @window to @out. reply() parses the
	 * server's answer to a token from the response headers, and returns -ENOENT if they hold no
	 * such answer. If the server sent no byte count, @out->bytes is left unchanged.
	 */
	int (*token)(const struct fabric_window *window, struct strbuf *out);
	int (*reply)(const struct fields *headers, struct token_reply *out);
};

/*
 * The fabrics that use tokens, in order of preference and ending with NULL. A fabric that is left
 * out of the build is still listed, but fails to open.
 */
extern const struct fabric_ops *const fabric_table[];

const struct fabric_ops *fabric_by_name(const char *name);

/* The fabric for plain HTTP. It needs no opening or closing, and does not pin its memory. */
struct fabric *fabric_http(void);

/* Raise RLIMIT_MEMLOCK to its hard limit. Return: the limit, or UINT64_MAX if there is none. */
uint64_t fabric_raise_lock_limit(void);
