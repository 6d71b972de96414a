/*
 * The rc fabric: we listen by RDMA CM, and the server dials the address in the token.
 * We post no work, so the queue pairs exist only to be the far end of the server's.
 */
#include <fcntl.h>
#include <ifaddrs.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/log.h"
#include "fabrics.h"

enum {
	MAX_CONNECTIONS = 1024,
	BACKLOG = 128,
	READS_IN_FLIGHT = 16,
	RNR_RETRY_FOREVER = 7
};

struct rc_conn {
	struct rdma_cm_id *id;
	struct rc_conn *prev, *next;
};

struct rc {
	struct fabric fabric;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	union net_addr addr;
	struct ibv_device_attr limits;
	struct ibv_pd *pd;
	struct ibv_cq *cq; /* never polled */

	struct fabric_watcher watcher;
	struct rc_conn *conns; /* the watcher's own */
	unsigned conn_count;
};

struct rc_block {
	struct fabric_block block;
	struct ibv_mr *mr;
};

static void drop_conn(struct rc *rc, struct rc_conn *conn)
{
	DL_DELETE(rc->conns, conn);
	rc->conn_count--;
	rdma_disconnect(conn->id);
	rdma_destroy_qp(conn->id);
	rdma_destroy_id(conn->id);
	free(conn);
}

static int accept_conn(struct rc *rc, struct rdma_cm_id *id, const struct rdma_conn_param *asked)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = rc->cq,
		.recv_cq = rc->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rdma_conn_param granted = {
		.responder_resources = MIN(MIN(READS_IN_FLIGHT, rc->limits.max_qp_rd_atom),
					   asked->responder_resources),
		.rnr_retry_count = RNR_RETRY_FOREVER,
	};
	struct rc_conn *conn;
	int ret;

	if (id->verbs != rc->listener->verbs)
		return -ENODEV;
	if (rc->conn_count == MAX_CONNECTIONS)
		return -EMFILE;
	conn = calloc(1, sizeof(*conn));
	if (!conn)
		return -ENOMEM;
	if (rdma_create_qp(id, rc->pd, &attr) || rdma_accept(id, &granted)) {
		ret = err_negative(-errno);
		if (id->qp)
			rdma_destroy_qp(id);
		free(conn);
		return ret;
	}
	conn->id = id;
	id->context = conn;
	DL_APPEND(rc->conns, conn);
	rc->conn_count++;
	return 0;
}

static void handle_event(struct rc *rc, const struct rdma_cm_event *event)
{
	int ret;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		ret = accept_conn(rc, event->id, &event->param.conn);
		if (ret) {
			log_warn("rc: refused a connection: %s", strerror(-ret));
			rdma_reject(event->id, NULL, 0);
			rdma_destroy_id(event->id);
		}
	} else if (event->id == rc->listener) {
		log_warn("rc: the listener got %s", rdma_event_str(event->event));
	} else if (event->event != RDMA_CM_EVENT_ESTABLISHED) {
		drop_conn(rc, event->id->context);
	}
}

static void serve_events(struct fabric_watcher *watcher)
{
	struct rc *rc = container_of(watcher, struct rc, watcher);
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(rc->channel, &event) == 0) {
		struct rdma_cm_event copy = *event;

		rdma_ack_cm_event(event); /* first, or destroying its id would wait for ever */
		handle_event(rc, &copy);
	}
}

/* Any free port will do, so that many mounts can share a host. */
static bool bind_to(struct rc *rc, const struct sockaddr *sa)
{
	union net_addr addr = { 0 };

	if (!sa || (sa->sa_family != AF_INET && sa->sa_family != AF_INET6))
		return false;
	memcpy(&addr, sa, sa->sa_family == AF_INET ? sizeof(addr.in) : sizeof(addr.in6));
	/* A token has no room for the scope that a link-local address needs. */
	if (net_addr_is_loopback(&addr) ||
	    (sa->sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&addr.in6.sin6_addr)))
		return false;
	if (rdma_create_id(rc->channel, &rc->listener, NULL, RDMA_PS_TCP))
		return false;
	if (rdma_bind_addr(rc->listener, &addr.sa) || !rc->listener->verbs) {
		rdma_destroy_id(rc->listener);
		rc->listener = NULL;
		return false;
	}
	memcpy(&rc->addr, rdma_get_local_addr(rc->listener), sizeof(rc->addr));
	return true;
}

/* The address that reaches the store by HTTP is the best guess; then any that has a device. */
static int bind_listener(struct rc *rc, const struct fabric_config *config, struct err *err)
{
	struct ifaddrs *interfaces;

	if (config->rdma_addr) {
		if (!bind_to(rc, &config->rdma_addr->sa))
			return err_set(err, -ENODEV,
				       "rdma_addr is not the address of an RDMA device");
		return 0;
	}
	if (bind_to(rc, &config->local.sa))
		return 0;
	if (getifaddrs(&interfaces))
		return err_sys(err, "cannot list this host's addresses");
	for (struct ifaddrs *each = interfaces; each && !bind_to(rc, each->ifa_addr);)
		each = each->ifa_next;
	freeifaddrs(interfaces);
	return rc->listener ? 0 : err_set(err, -ENODEV, "no RDMA device has an IP address");
}

static int listen_on_device(struct rc *rc, const struct fabric_config *config, struct err *err)
{
	struct ibv_context *device;
	int ret;

	rc->channel = rdma_create_event_channel();
	if (!rc->channel || fcntl(rc->channel->fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "cannot reach the RDMA connection manager (module rdma_ucm)");
	ret = bind_listener(rc, config, err);
	if (ret)
		return ret;
	device = rc->listener->verbs; /* connections arrive on this context, and on no other */
	ret = ibv_query_device(device, &rc->limits);
	if (ret)
		return err_set(err, -ret, "ibv_query_device: %s", strerror(ret));
	rc->pd = ibv_alloc_pd(device);
	if (!rc->pd)
		return err_sys(err, "ibv_alloc_pd");
	rc->cq = ibv_create_cq(device, 1, NULL, NULL, 0);
	if (!rc->cq)
		return err_sys(err, "ibv_create_cq");
	if (rdma_listen(rc->listener, BACKLOG))
		return err_sys(err, "rdma_listen");
	rc->watcher = (struct fabric_watcher){ .fd = rc->channel->fd, .serve = serve_events };
	return fabric_watcher_start(&rc->watcher, "rc-listener", err);
}

static void release(struct rc *rc)
{
	struct rc_conn *conn, *following;

	DL_FOREACH_SAFE(rc->conns, conn, following)
		drop_conn(rc, conn);
	if (rc->cq)
		ibv_destroy_cq(rc->cq);
	if (rc->pd)
		ibv_dealloc_pd(rc->pd);
	if (rc->listener)
		rdma_destroy_id(rc->listener);
	if (rc->channel)
		rdma_destroy_event_channel(rc->channel);
	free(rc);
}

static int rc_open(const struct fabric_config *config, struct fabric **out, struct err *err)
{
	struct rc *rc;
	int ret;

	if (!fabric_host_has_rdma())
		return err_set(err, -ENODEV, "this host has no RDMA device");
	rc = calloc(1, sizeof(*rc));
	if (!rc)
		return err_nomem(err);
	rc->fabric.ops = &rc_fabric_ops;
	ret = listen_on_device(rc, config, err);
	if (ret) {
		release(rc);
		return ret;
	}
	*out = &rc->fabric;
	return 0;
}

static void rc_close(struct fabric *fabric)
{
	struct rc *rc = container_of(fabric, struct rc, fabric);

	fabric_watcher_stop(&rc->watcher);
	release(rc);
}

static int rc_provide(struct fabric *fabric, size_t len, struct fabric_block **out, struct err *err)
{
	struct rc *rc = container_of(fabric, struct rc, fabric);
	struct rc_block *block = malloc(sizeof(*block));
	int ret = block ? fabric_block_map(fabric, len, &block->block, err) : err_nomem(err);

	if (ret)
		goto err_free;
	block->mr = ibv_reg_mr(rc->pd, block->block.base, len,
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				       IBV_ACCESS_REMOTE_READ);
	if (!block->mr) {
		ret = err_sys(err, "cannot register memory (raise \"ulimit -l\", or lower mem=)");
		goto err_unmap;
	}
	*out = &block->block;
	return 0;

err_unmap:
	munmap(block->block.base, len);
err_free:
	free(block);
	return ret;
}

/* Keys recur, as few of their bits vary. So the addresses stay reserved, and never do. */
static void rc_withdraw(struct fabric_block *base)
{
	struct rc_block *block = container_of(base, struct rc_block, block);

	ibv_dereg_mr(block->mr);
	if (mmap(base->base, base->len, PROT_NONE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		madvise(base->base, base->len, MADV_DONTNEED);
	free(block);
}

static int rc_make_token(const struct fabric_window *window, struct strbuf *out)
{
	struct rc_token token = {
		.listener = container_of(window->block->fabric, struct rc, fabric)->addr,
		.rkey = container_of(window->block, struct rc_block, block)->mr->rkey,
		.addr = (uintptr_t)window->addr,
		.len = window->len,
	};

	rc_token_format(out, &token);
	return strbuf_error(out);
}

static int rc_reply(const struct fields *headers, struct token_reply *out)
{
	return fabric_read_reply(headers, RC_REPLY_HEADER, out);
}

const struct fabric_ops rc_fabric_ops = {
	.name = "rc",
	.token_header = RC_TOKEN_HEADER,
	.open = rc_open,
	.close = rc_close,
	.provide = rc_provide,
	.withdraw = rc_withdraw,
	.token = rc_make_token,
	.reply = rc_reply,
};
