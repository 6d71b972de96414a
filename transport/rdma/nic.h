/*
 * nic.h: what dc and rc share: one port of one device, its registered blocks, and its events.
 *
 * Threading: events are for the watcher alone. The rest is for any thread.
 */
#pragma once

#include <infiniband/verbs.h>

#include "common.h"
#include "watcher.h"

struct nic {
	struct fabric fabric;
	struct ibv_context *context; /* borrowed */
	unsigned port;
	struct ibv_pd *pd;
	struct ibv_cq *cq; /* never polled, as we post no work */

	struct fabric_watcher watcher;
	bool dead; /* the device has failed, or is gone */
};

/* After a failure too, nic_fini() frees what there is. */
int nic_init(struct nic *nic, struct ibv_context *context, unsigned port, struct err *err);
void nic_fini(struct nic *nic);

/* For struct fabric_ops. */
int nic_provide(struct fabric *fabric, size_t len, struct fabric_block **out, struct err *err);
void nic_withdraw(struct fabric_block *block);
int nic_rekey(struct fabric_block *block, struct err *err);

/* How a peer names the start of @window. */
uint64_t nic_address(const struct fabric_window *window);
uint32_t nic_key(const struct fabric_window *window);

enum nic_event {
	NIC_NO_EVENT,
	NIC_PORT_CHANGED, /* look at it again */
	NIC_QP_FAILED,
};

/* Take the next event that matters, without waiting. *@qp is set for NIC_QP_FAILED. */
enum nic_event nic_next_event(struct nic *nic, struct ibv_qp **qp);

/* Begin an outage if the port is not active, or the device dead. Return: whether all is well. */
bool nic_port_is_up(struct nic *nic);
