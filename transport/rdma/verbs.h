/*
 * verbs.h: what dc and rc share: one port of one device, its registered blocks, and its events.
 *
 * Threading: events are for the watcher alone. The rest is for any thread.
 */
#pragma once

#include <infiniband/verbs.h>

#include "fabrics.h"
#include "transport/ports.h"

struct verbs {
	struct fabric fabric;
	struct ibv_context *context; /* borrowed */
	unsigned port;
	struct ibv_pd *pd;
	struct ibv_cq *cq; /* never polled, as we post no work */
	_Atomic uint64_t iovas_used;

	struct fabric_watcher watcher;
	bool dead; /* the device has failed, or is gone */
};

/* After a failure too, verbs_fini() frees what there is. */
int verbs_init(struct verbs *verbs, struct ibv_context *context, unsigned port, struct err *err);
void verbs_fini(struct verbs *verbs);

/* For struct fabric_ops. */
int verbs_provide(struct fabric *fabric, size_t len, struct fabric_block **out, struct err *err);
void verbs_withdraw(struct fabric_block *block);
int verbs_rekey(struct fabric_block *block, struct err *err);

/* How a peer names the start of @window. */
uint64_t verbs_address(const struct fabric_window *window);
uint32_t verbs_key(const struct fabric_window *window);

enum verbs_news {
	VERBS_NO_NEWS,
	VERBS_PORT_CHANGED, /* look at it again */
	VERBS_QP_FAILED,
};

/* Take the next event that matters, without waiting. *@qp is set for VERBS_QP_FAILED. */
enum verbs_news verbs_next_event(struct verbs *verbs, struct ibv_qp **qp);

/* Begin an outage if the port is not active, or the device dead. Return: whether all is well. */
bool verbs_port_is_up(struct verbs *verbs);

/* ports.c */
int verbs_open_device(const char *name, struct ibv_context **out, struct err *err);
int verbs_query_port(struct ibv_context *context, unsigned number,
		     const struct fabric_config *config, struct fabric_port *out);
