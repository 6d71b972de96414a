/*
 * fabric.h: the ways by which a server can reach our memory.
 *
 * The mount is the passive side: a fabric provides blocks and names windows of them in tokens,
 * and the server moves the bytes. Plain HTTP is the fabric that has no tokens.
 *
 * Threading: any thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/checksum.h"
#include "base/err.h"
#include "base/fields.h"
#include "base/huge_pages.h"
#include "base/numa.h"
#include "base/subnet.h"
#include "transport/token.h"
#include "transport/ucx_transports.h"

#define FABRIC_DC_KEY 0xffeeddcc /* what every known server has unless told otherwise */
#define FABRIC_CONNECTIONS 1024

struct fabric {
	const struct fabric_ops *ops;
	_Atomic(const char *) outage; /* why no token could work just now, or NULL */
	struct numa_home home;	      /* of its NIC */
};

/* Memory that is registered as a whole, under one key. */
struct fabric_block {
	struct fabric *fabric;
	char *base;
	size_t len;
	struct huge_map shared; /* if @base is in that, have it faulted in before a first write */
};

struct fabric_window {
	const struct fabric_block *block; /* NULL for memory that no token may name */
	void *addr;
	size_t len;
};

/* The user's choices. Start from FABRIC_SETTINGS_DEFAULT, which leaves all to us. */
struct fabric_settings {
	const char *device; /* dc and rc, as are the next two */
	uint32_t port;
	union net_addr addr;

	int gid_index; /* dc, as are the next two */
	uint64_t dc_key;
	const char *token_header;

	struct subnets allowed; /* rc, as is the next */
	uint32_t connections;

	struct ucx_transports ucx_transports;
};

#define FABRIC_SETTINGS_DEFAULT                                                                    \
	{                                                                                          \
		.gid_index = -1, .dc_key = FABRIC_DC_KEY, .connections = FABRIC_CONNECTIONS        \
	}

struct fabric_config {
	const struct fabric_settings *settings; /* borrowed until close() */
	const char *const *store_names;		/* the endpoints' hosts, up to a NULL */
	union net_addr local, peer;		/* the ends of an HTTP connection to the store */
	unsigned choice;			/* of port, in order of promise, from 0 */
};

struct fabric_ops {
	const char *name;
	const char *token_header;    /* NULL if there are no tokens */
	enum checksum_kind checksum; /* the one that its servers expect, if they are particular */
	bool has_ports;		     /* the config's choice applies */
	bool header_varies;	     /* the settings' token_header applies */

	/* These may sleep. All blocks are withdrawn before close(). */
	int (*open)(const struct fabric_config *config, struct fabric **out, struct err *err);
	void (*close)(struct fabric *fabric);
	int (*provide)(struct fabric *fabric, size_t len, struct fabric_block **out,
		       struct err *err);

	/*
	 * The fences, which may sleep too. After either, no token that named the block can reach
	 * memory that is in use, however late it arrives. withdraw() frees the block. rekey(),
	 * which a fabric may lack, keeps its bytes where they are; if that fails, the block is fit
	 * only to be copied and withdrawn.
	 */
	void (*withdraw)(struct fabric_block *block);
	int (*rekey)(struct fabric_block *block, struct err *err);

	/*
	 * These never sleep. reply() gives -ENOENT if the server gave none, and leaves the count
	 * in *@out as it is if the server left that out.
	 */
	int (*token)(const struct fabric_window *window, struct strbuf *out);
	int (*reply)(const struct fields *headers, struct token_reply *out);
};

/* The fabrics with tokens, best first, up to a NULL. One left out of the build fails to open. */
extern const struct fabric_ops *const fabric_table[];

const struct fabric_ops *fabric_by_name(const char *name);

/* Always there, and needs neither opening nor closing. Its memory is not pinned. */
struct fabric *fabric_http(void);

/* Raise the memory lock limit as far as we may. Return: the limit, or UINT64_MAX for none. */
uint64_t fabric_raise_lock_limit(void);
