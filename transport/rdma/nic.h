/*
 * nic.h: what the dc and rc fabrics share: one port of one device, its registered blocks, and its
 * events.
 *
 * Threading: only the watcher thread may call nic_next_event() and nic_port_is_up(). Any thread may
 *            call the rest.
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
	struct ibv_cq *cq; /* queue pairs need one, but we post no work and never poll it */

	struct fabric_watcher watcher;
	bool dead; /* the device has failed, or is gone */
};

/* Call nic_fini() even if nic_init() fails, to free whatever it had set up. */
int nic_init(struct nic *nic, struct ibv_context *context, unsigned port, struct err *err);
void nic_fini(struct nic *nic);

/* These implement the operations of the same names in struct fabric_ops. */
int nic_alloc_block(struct fabric *fabric, size_t len, struct fabric_block **out, struct err *err);
void nic_free_block(struct fabric_block *block);
int nic_rekey(struct fabric_block *block, struct err *err);
int nic_import_block(struct fabric *fabric, const struct huge_map *memory,
		     const struct segment_name *name, struct fabric_block **out, struct err *err);
void nic_release_block(struct fabric_block *block, bool exposed);

/* The remote address and the remote key by which a peer reaches the start of @window. */
uint64_t nic_address(const struct fabric_window *window);
uint32_t nic_key(const struct fabric_window *window);

enum nic_event {
	NIC_NO_EVENT,
	NIC_PORT_CHANGED, /* the caller should query the port again */
	NIC_QP_FAILED,
};

/* Take the next relevant event of the device, without waiting. *@qp is set for NIC_QP_FAILED. */
enum nic_event nic_next_event(struct nic *nic, struct ibv_qp **qp);

/* Return: whether the device works and the port is active. If not, an outage is recorded. */
bool nic_port_is_up(struct nic *nic);
