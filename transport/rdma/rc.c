#include "rc.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "nic.h"

enum {
	BACKLOG = 128,
	READS_IN_FLIGHT = 16,
	RNR_RETRY_FOREVER = 7
};

struct accepted_conn {
	struct rdma_cm_id *id;
	struct accepted_conn *prev, *next;
};

struct rc {
	struct nic nic;
	const struct fabric_settings *settings;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	union net_addr addr;
	struct subnets allowed;
	int reads_max;

	struct accepted_conn *conns; /* the oldest first */
	unsigned conn_count;
	uint64_t refusals;
};

/*
 * Disconnecting puts the queue pair in the error state. We posted no work, so none needs flushing.
 */
static void drop_conn(struct rc *rc, struct accepted_conn *conn)
{
	DL_DELETE(rc->conns, conn);
	rc->conn_count--;
	rdma_disconnect(conn->id);
	rdma_destroy_qp(conn->id);
	rdma_destroy_id(conn->id);
	free(conn);
}

static int accept_conn(struct rc *rc, struct rdma_cm_id *id, const struct rdma_conn_param *asked,
		       struct err *err)
{
	struct accepted_conn *conn = calloc(1, sizeof(*conn));
	struct ibv_qp_init_attr attr = {
		.qp_context = conn,
		.qp_type = IBV_QPT_RC,
		.send_cq = rc->nic.cq,
		.recv_cq = rc->nic.cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rdma_conn_param granted = {
		.responder_resources = MIN(rc->reads_max, asked->responder_resources),
		.rnr_retry_count = RNR_RETRY_FOREVER,
	};
	int ret;

	if (!conn)
		return err_nomem(err);
	/*
	 * At the limit, drop the oldest connection. We never send, so connections to dead peers go
	 * unnoticed, and the oldest may be one of those. If that peer is alive, it will connect
	 * again.
	 */
	if (rc->conns && rc->conn_count >= rc->settings->connections)
		drop_conn(rc, rc->conns);
	if (rdma_create_qp(id, rc->nic.pd, &attr) || rdma_accept(id, &granted)) {
		ret = err_sys(err, "cannot accept it");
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

static void answer_request(struct rc *rc, const struct rdma_cm_event *event)
{
	char text[INET6_ADDRSTRLEN];
	union net_addr peer = { 0 };
	struct err err;

	if (!net_addr_from(rdma_get_peer_addr(event->id), &peer) ||
	    !subnets_contain(&rc->allowed, &peer))
		err_format(&err, "rdma_allow= does not have that address");
	else if (event->id->verbs != rc->listener->verbs)
		err_format(&err, "it came by another device");
	else if (accept_conn(rc, event->id, &event->param.conn, &err) == 0)
		return;
	rdma_reject(event->id, NULL, 0);
	rdma_destroy_id(event->id);
	net_addr_format(&peer, text);
	rc->refusals++;
	/* Log only the 1st, 2nd, 4th, 8th refusal, and so on. */
	if (!(rc->refusals & (rc->refusals - 1)))
		log_warn("rc: refused a connection from %s: %s", text, err.msg);
}

static void handle_event(struct rc *rc, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		answer_request(rc, event);
	else if (event->id == rc->listener)
		rc->nic.dead |= event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
	else if (event->event != RDMA_CM_EVENT_ESTABLISHED)
		drop_conn(rc, event->id->context);
}

static bool serve_events(struct fabric_watcher *watcher)
{
	struct rc *rc = container_of(watcher, struct rc, nic.watcher);
	struct rdma_cm_event *event;
	enum nic_event kind;
	struct ibv_qp *qp;

	/*
	 * Drop a failed connection only if the port is up. Otherwise our disconnect message would
	 * be lost, so keep the connection: the peer will disconnect once the port is back.
	 */
	while ((kind = nic_next_event(&rc->nic, &qp)))
		if (kind == NIC_QP_FAILED && nic_port_is_up(&rc->nic))
			drop_conn(rc, qp->qp_context);
	while (rdma_get_cm_event(rc->channel, &event) == 0) {
		struct rdma_cm_event copy = *event;

		/* Acknowledge first: rdma_destroy_id() blocks while an event is unacknowledged. */
		rdma_ack_cm_event(event);
		handle_event(rc, &copy);
	}
	if (nic_port_is_up(&rc->nic))
		fabric_set_outage(&rc->nic.fabric, NULL);
	return false;
}

static bool port_is_usable(const struct rdma_cm_id *id, const struct fabric_settings *settings)
{
	struct ibv_port_attr attr;

	return id->verbs && (!settings->port || settings->port == id->port_num) &&
	       (!settings->device ||
		strcmp(settings->device, ibv_get_device_name(id->verbs->device)) == 0) &&
	       ibv_query_port(id->verbs, id->port_num, &attr) == 0 && attr.state == IBV_PORT_ACTIVE;
}

/*
 * Try to bind the listener to @addr, on any free port number, so that many mounts can share a host.
 * *@skip is the number of usable addresses still to pass over. If it is positive and @addr is
 * usable, decrement it and return false.
 */
static bool bind_to(struct rc *rc, union net_addr addr, unsigned *skip)
{
	/* A token has no room for the scope id (the interface) that a link-local address needs. */
	if (!addr.sa.sa_family || net_addr_is_loopback(&addr) || net_addr_is_link_local(&addr) ||
	    rdma_create_id(rc->channel, &rc->listener, NULL, RDMA_PS_TCP))
		return false;
	if (rdma_bind_addr(rc->listener, &addr.sa) == 0 &&
	    port_is_usable(rc->listener, rc->settings) && (*skip)-- == 0)
		return net_addr_from(rdma_get_local_addr(rc->listener), &rc->addr);
	rdma_destroy_id(rc->listener);
	rc->listener = NULL;
	return false;
}

/*
 * Bind to rdma_addr if the user gave it. Otherwise try the local address of our HTTP connection to
 * the store first, and then every other address of this host.
 */
static int bind_listener(struct rc *rc, const struct fabric_config *config, struct err *err)
{
	const struct fabric_settings *settings = config->settings;
	unsigned skip = config->choice;
	struct ifaddrs *interfaces;
	union net_addr addr;

	if (settings->addr.sa.sa_family) {
		if (!bind_to(rc, settings->addr, &skip))
			return err_set(err, -ENODEV,
				       "rdma_addr is not the address of an active RDMA port");
		return 0;
	}
	if (bind_to(rc, config->local, &skip))
		return 0;
	if (getifaddrs(&interfaces))
		return err_sys(err, "cannot list this host's addresses");
	for (struct ifaddrs *each = interfaces; each && !rc->listener; each = each->ifa_next)
		if (net_addr_from(each->ifa_addr, &addr) &&
		    !net_addr_same_ip(&addr, &config->local))
			bind_to(rc, addr, &skip);
	freeifaddrs(interfaces);
	if (rc->listener)
		return 0;
	return err_set(err, -ENODEV, "no active RDMA port%s has an IP address",
		       settings->device || settings->port ? " that fits rdma_dev and rdma_port"
							  : "");
}

static void allow_host(struct rc *rc, const char *name)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	union net_addr addr;

	if (getaddrinfo(name, NULL, &hints, &found))
		return;
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		if (net_addr_from(each->ai_addr, &addr))
			subnets_add(&rc->allowed, &addr, NULL);
	freeaddrinfo(found);
}

/*
 * Decide who may connect: the subnets in the rdma_allow option, or by default the store's addresses
 * and our own subnet.
 */
static void allow_peers(struct rc *rc, const struct fabric_config *config)
{
	rc->allowed = config->settings->allowed;
	if (rc->allowed.count)
		return;
	subnets_add(&rc->allowed, &config->peer, NULL);
	subnets_add_local(&rc->allowed, &rc->addr);
	for (const char *const *name = config->store_names; *name; name++)
		allow_host(rc, *name);
}

static int listen_on_device(struct rc *rc, const struct fabric_config *config, struct err *err)
{
	struct ibv_device_attr limits;
	struct ibv_context *device;
	int ret;

	rc->channel = rdma_create_event_channel();
	if (!rc->channel || fcntl(rc->channel->fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "cannot reach the RDMA connection manager (module rdma_ucm)");
	ret = bind_listener(rc, config, err);
	if (ret)
		return ret;
	device = rc->listener->verbs; /* every connection will use this context */
	ret = ibv_query_device(device, &limits);
	if (ret)
		return err_set(err, -ret, "ibv_query_device: %s", strerror(ret));
	rc->reads_max = MIN(READS_IN_FLIGHT, limits.max_qp_rd_atom);
	ret = nic_init(&rc->nic, device, rc->listener->port_num, err);
	if (ret)
		return ret;
	allow_peers(rc, config);
	if (rdma_listen(rc->listener, BACKLOG))
		return err_sys(err, "rdma_listen");
	rc->nic.watcher = (struct fabric_watcher){ .fds = { device->async_fd, rc->channel->fd },
						   .serve = serve_events };
	return fabric_watcher_start(&rc->nic.watcher, "rc-listener", err);
}

static void release(struct rc *rc)
{
	struct accepted_conn *conn, *following;

	DL_FOREACH_SAFE(rc->conns, conn, following)
		drop_conn(rc, conn);
	nic_fini(&rc->nic);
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
	rc->nic.fabric.ops = &rc_fabric_ops;
	rc->settings = config->settings;
	ret = listen_on_device(rc, config, err);
	if (ret) {
		release(rc);
		return ret;
	}
	*out = &rc->nic.fabric;
	return 0;
}

static void rc_close(struct fabric *fabric)
{
	struct rc *rc = container_of(fabric, struct rc, nic.fabric);

	fabric_watcher_stop(&rc->nic.watcher);
	release(rc);
}

static int rc_make_token(const struct fabric_window *window, struct strbuf *out)
{
	struct rc_token token = {
		.listener = container_of(window->block->fabric, struct rc, nic.fabric)->addr,
		.rkey = nic_key(window),
		.addr = nic_address(window),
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
	.has_ports = true,
	.open = rc_open,
	.close = rc_close,
	.alloc_block = nic_alloc_block,
	.free_block = nic_free_block,
	.rekey = nic_rekey,
	.import_block = nic_import_block,
	.release_block = nic_release_block,
	.token = rc_make_token,
	.reply = rc_reply,
};
