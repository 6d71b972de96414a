#include "nic.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/huge_pages.h"
#include "base/log.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct nic_block {
	struct fabric_block block;
	struct ibv_mr *mr; /* NULL if nic_rekey() could not register the block again */
	/*
	 * The remote address of the block's first byte, which peers use in RDMA reads and writes.
	 */
	uint64_t iova;
};

static struct nic *nic_of(struct fabric *fabric)
{
	return container_of(fabric, struct nic, fabric);
}

static struct nic_block *block_of(const struct fabric_block *block)
{
	return container_of(block, struct nic_block, block);
}

int nic_init(struct nic *nic, struct ibv_context *context, unsigned port, struct err *err)
{
	nic->context = context;
	nic->port = port;
	nic->fabric.pins = true;
	numa_find_locality(context->device->ibdev_path, &nic->fabric.home);
	if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "cannot watch the device");
	nic->pd = ibv_alloc_pd(context);
	if (!nic->pd)
		return err_sys(err, "ibv_alloc_pd");
	nic->cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	return nic->cq ? 0 : fabric_explain_lock_limit(err, err_sys(err, "ibv_create_cq"));
}

void nic_fini(struct nic *nic)
{
	if (nic->cq)
		ibv_destroy_cq(nic->cq);
	if (nic->pd)
		ibv_dealloc_pd(nic->pd);
}

/*
 * Choose the remote address of a registration.
 *
 * A block is protected only by its remote key (rkey) and its remote address. Remote keys are easy
 * to guess and are soon reused, because few of their bits vary. So each registration gets a random
 * address, which neither an outsider nor the holder of an older token knows.
 *
 * The address is below 2^63, so that the end of the block cannot wrap around. It has the same
 * offset within a huge page as @base, or the NIC could not map huge pages whole. That leaves 42
 * random bits.
 */
static uint64_t random_iova(const void *base)
{
	uint64_t bits;

	random_bytes(&bits, sizeof(bits));
	return align_down(bits >> 1, HUGE_PAGE) + (uintptr_t)base % HUGE_PAGE;
}

static int register_block(struct nic_block *block, struct err *err)
{
	const struct fabric_block *memory = &block->block;

	block->iova = random_iova(memory->base);
	block->mr = ibv_reg_mr_iova2(nic_of(memory->fabric)->pd, memory->base, memory->len,
				     block->iova, ACCESS);
	return block->mr ? 0
			 : fabric_explain_lock_limit(err, err_sys(err, "cannot register memory"));
}

int nic_alloc_block(struct fabric *fabric, size_t len, struct fabric_block **out, struct err *err)
{
	struct nic_block *block = malloc(sizeof(*block));
	int ret = block ? fabric_block_map(fabric, len, &block->block, err) : err_nomem(err);

	if (ret)
		goto err_free;
	ret = register_block(block, err);
	if (ret)
		goto err_unmap;
	*out = &block->block;
	return 0;

err_unmap:
	munmap(block->block.base, len);
err_free:
	free(block);
	return ret;
}

/*
 * Freeing is safe even if ibv_dereg_mr() fails. The registration then keeps the old pages pinned,
 * and a peer may still write to them, but after munmap() they are no longer in our address space.
 */
void nic_free_block(struct fabric_block *block)
{
	struct nic_block *own = block_of(block);

	if (own->mr)
		ibv_dereg_mr(own->mr);
	munmap(block->base, block->len);
	free(own);
}

int nic_import_block(struct fabric *fabric, const struct huge_map *memory,
		     const struct segment_name *name, struct fabric_block **out, struct err *err)
{
	struct nic_block *block = malloc(sizeof(*block));
	int ret;

	if (!block)
		return err_nomem(err);
	block->block =
		(struct fabric_block){ .fabric = fabric, .base = memory->base, .len = memory->len };
	ret = register_block(block, err);
	if (ret)
		free(block);
	else
		*out = &block->block;
	return ret;
}

void nic_release_block(struct fabric_block *block, bool exposed)
{
	ibv_dereg_mr(block_of(block)->mr);
	free(block_of(block));
}

/* Deregister first. Otherwise RLIMIT_MEMLOCK would have to cover both registrations. */
int nic_rekey(struct fabric_block *block, struct err *err)
{
	struct nic_block *own = block_of(block);
	int ret = own->mr ? ibv_dereg_mr(own->mr) : 0;

	if (ret)
		return err_set(err, -ret, "cannot revoke a key: %s", strerror(ret));
	return register_block(own, err);
}

uint64_t nic_address(const struct fabric_window *window)
{
	return block_of(window->block)->iova + ((char *)window->addr - window->block->base);
}

uint32_t nic_key(const struct fabric_window *window)
{
	return block_of(window->block)->mr->rkey;
}

static enum nic_event classify_event(struct nic *nic, const struct ibv_async_event *event,
				     struct ibv_qp **qp)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		*qp = event->element.qp;
		return NIC_QP_FAILED;
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		nic->dead = true;
		return NIC_PORT_CHANGED;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		return (unsigned)event->element.port_num == nic->port ? NIC_PORT_CHANGED
								      : NIC_NO_EVENT;
	default:
		return NIC_NO_EVENT;
	}
}

enum nic_event nic_next_event(struct nic *nic, struct ibv_qp **qp)
{
	enum nic_event kind = NIC_NO_EVENT;
	struct ibv_async_event event;

	while (!kind && !nic->dead) {
		if (ibv_get_async_event(nic->context, &event)) {
			nic->dead = errno != EAGAIN && errno != EINTR;
			return nic->dead ? NIC_PORT_CHANGED : NIC_NO_EVENT;
		}
		log_debug("%s: %s", nic->fabric.ops->name, ibv_event_type_str(event.event_type));
		kind = classify_event(nic, &event, qp);
		/* Destroying a queue pair blocks until its events have been acknowledged. */
		ibv_ack_async_event(&event);
	}
	return kind;
}

bool nic_port_is_up(struct nic *nic)
{
	struct ibv_port_attr attr;

	if (nic->dead) {
		nic->watcher.fds[0] = nic->watcher.fds[1] = -1;
		fabric_set_outage(&nic->fabric, "the device has failed; mount again to use it");
		return false;
	}
	if (ibv_query_port(nic->context, nic->port, &attr) || attr.state != IBV_PORT_ACTIVE) {
		fabric_set_outage(&nic->fabric, "the port is down");
		return false;
	}
	return true;
}
