#include "dc.h"

#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "nic.h"
#include "ports.h"

enum {
	MIN_RNR_TIMER = 12,
	HOP_LIMIT = 64
};

LOCK_CLASS(dc_address_lock);

struct dc {
	struct nic nic;
	struct fabric_config config;
	struct ibv_context *context;
	struct ibv_srq *srq;

	/* Once the watcher thread has started, no other thread uses these three fields. */
	struct ibv_qp *target;
	struct fabric_port port; /* as it was when the target was created */
	bool target_failed;

	/* No other lock is taken under this one. */
	struct dc_address_lock lock;
	/* The fields that every token has in common: the DC target's QP number, LID and GID. */
	struct dc_token address GUARDED_BY(dc_address_lock);
};

/* Take a new DC target through the INIT state to RTR (ready to receive). */
static int activate_target(struct ibv_qp *target, const struct fabric_port *port)
{
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = port->number,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};
	struct ibv_qp_attr rtr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = port->mtu,
		.min_rnr_timer = MIN_RNR_TIMER,
		.ah_attr = { .is_global = 1,
			     .port_num = port->number,
			     .grh = { .sgid_index = port->gid_index, .hop_limit = HOP_LIMIT } },
	};
	int ret =
		ibv_modify_qp(target, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	if (!ret)
		ret = ibv_modify_qp(target, &rtr,
				    IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV |
					    IBV_QP_PATH_MTU);
	return -ret;
}

static int create_target(struct dc *dc, const struct fabric_port *port, struct ibv_qp **out,
			 struct err *err)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = dc->nic.pd,
		.srq = dc->srq,
		.send_cq = dc->nic.cq,
		.recv_cq = dc->nic.cq,
	};
	struct mlx5dv_qp_init_attr dc_attr = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCT,
				  .dct_access_key = dc->config.settings->dc_key },
	};
	struct ibv_qp *target = mlx5dv_create_qp(dc->context, &attr, &dc_attr);
	int ret;

	if (!target)
		return err_sys(err, "%s cannot make a DC target", port->device);
	ret = activate_target(target, port);
	if (ret) {
		ibv_destroy_qp(target);
		return err_set(err, ret, "%s cannot start a DC target: %s", port->device,
			       strerror(-ret));
	}
	*out = target;
	return 0;
}

/*
 * Record the current DC target's address, which all later tokens will carry. The target must
 * already be in the RTR state, because it has no QP number before that.
 */
static void publish_address(struct dc *dc)
{
	LOCK_GUARD(&dc->lock);

	dc->address.lid = dc->port.lid;
	dc->address.target = dc->target->qp_num;
	memcpy(dc->address.gid, dc->port.gid, sizeof(dc->address.gid));
}

/*
 * Create and publish the new target before destroying the old one. Unlike other queue pairs, a DC
 * target cannot be moved to the error state, so destroying it is the only way to drain it.
 */
static int replace_target(struct dc *dc, const struct fabric_port *port, struct err *err)
{
	struct ibv_qp *old = dc->target;
	int ret = create_target(dc, port, &dc->target, err);

	if (ret)
		return ret;
	dc->port = *port;
	dc->target_failed = false;
	publish_address(dc);
	if (old)
		ibv_destroy_qp(old);
	return 0;
}

static bool same_address(const struct fabric_port *a, const struct fabric_port *b)
{
	return a->gid_index == b->gid_index && a->lid == b->lid && a->mtu == b->mtu &&
	       memcmp(a->gid, b->gid, sizeof(a->gid)) == 0;
}

/*
 * Replace the target if it has failed, or if the port's address has changed.
 * Return: NULL if there is a working target, or else the reason why there is none.
 */
static const char *refresh_target(struct dc *dc)
{
	struct fabric_port port;
	struct err err;

	if (fabric_query_port(dc->context, dc->port.number, &dc->config, &port) ||
	    port.gid_index < 0)
		return "the port has lost its GID";
	if (!dc->target_failed && same_address(&port, &dc->port))
		return NULL;
	if (replace_target(dc, &port, &err) == 0)
		return NULL;
	log_debug("dc: %s", err.msg);
	return "cannot make a new DC target";
}

static bool serve_events(struct fabric_watcher *watcher)
{
	struct dc *dc = container_of(watcher, struct dc, nic.watcher);
	enum nic_event kind;
	const char *outage;
	struct ibv_qp *qp;

	while ((kind = nic_next_event(&dc->nic, &qp)))
		dc->target_failed |= kind == NIC_QP_FAILED && qp == dc->target;
	if (!nic_port_is_up(&dc->nic))
		return false;
	outage = refresh_target(dc);
	fabric_set_outage(&dc->nic.fabric, outage);
	return outage;
}

/*
 * Rank a port for choose_port(): 0 if it has no DC transport, 1 if it is not active, and otherwise
 * higher for a better GID.
 */
static unsigned rank(const struct fabric_port *port)
{
	if (!port->has_dc)
		return 0;
	return port->active ? 2 + port->gid_score : 1;
}

static size_t best_of(const struct fabric_port *ports, size_t count)
{
	size_t best = 0;

	for (size_t i = 1; i < count; i++)
		if (rank(&ports[i]) > rank(&ports[best]))
			best = i;
	return best;
}

static int choose_port(const struct fabric_config *config, struct fabric_port *out, struct err *err)
{
	const struct fabric_settings *settings = config->settings;
	struct fabric_port *ports;
	size_t count;
	int ret = fabric_list_ports(config, &ports, &count, err);

	if (ret)
		return ret;
	/* Skip the @config->choice best ports, which earlier calls to open() have tried. */
	for (unsigned i = 0; i < config->choice; i++)
		ports[best_of(ports, count)].has_dc = false;
	*out = ports[best_of(ports, count)];
	free(ports);

	if (!out->has_dc)
		return err_set(err, -ENODEV, "%s has no DC transport, which takes a ConnectX NIC",
			       out->device);
	if (!out->active)
		return err_set(err, -ENETDOWN, "port %u of %s is %s", out->number, out->device,
			       out->state);
	if (out->gid_index >= 0)
		return 0;
	if (settings->gid_index >= 0)
		return err_set(err, -ENODEV, "port %u of %s has no GID at index %d", out->number,
			       out->device, settings->gid_index);
	return err_set(err, -ENODEV, "port %u of %s has no RoCE v2 GID %s", out->number,
		       out->device,
		       settings->addr.sa.sa_family ? "for rdma_addr" : "with a routable address");
}

static int start(struct dc *dc, const struct fabric_port *port, struct err *err)
{
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = 1, .max_sge = 1 } };
	int ret = fabric_open_device(port->device, &dc->context, err);

	if (!ret)
		ret = nic_init(&dc->nic, dc->context, port->number, err);
	if (ret)
		return ret;
	dc->srq = ibv_create_srq(dc->nic.pd, &srq_attr);
	if (!dc->srq)
		return err_sys(err, "ibv_create_srq");
	ret = replace_target(dc, port, err);
	if (ret)
		return ret;
	dc->nic.watcher = (struct fabric_watcher){ .fds = { dc->context->async_fd, -1 },
						   .serve = serve_events };
	return fabric_watcher_start(&dc->nic.watcher, "dc-events", err);
}

static void release(struct dc *dc)
{
	if (dc->target)
		ibv_destroy_qp(dc->target);
	if (dc->srq)
		ibv_destroy_srq(dc->srq);
	nic_fini(&dc->nic);
	if (dc->context)
		ibv_close_device(dc->context);
	pthread_mutex_destroy(&dc->lock.mutex);
	free(dc);
}

static int dc_open(const struct fabric_config *config, struct fabric **out, struct err *err)
{
	struct fabric_port port;
	struct dc *dc;
	int ret = choose_port(config, &port, err);

	if (ret)
		return ret;
	dc = calloc(1, sizeof(*dc));
	if (!dc)
		return err_nomem(err);
	dc->nic.fabric.ops = &dc_fabric_ops;
	dc->config = *config;
	nosleep_mutex_init(&dc->lock.mutex);
	ret = start(dc, &port, err);
	if (ret) {
		release(dc);
		return ret;
	}
	*out = &dc->nic.fabric;
	return 0;
}

static void dc_close(struct fabric *fabric)
{
	struct dc *dc = container_of(fabric, struct dc, nic.fabric);

	fabric_watcher_stop(&dc->nic.watcher);
	release(dc);
}

static int dc_make_token(const struct fabric_window *window, struct strbuf *out)
{
	struct dc *dc = container_of(window->block->fabric, struct dc, nic.fabric);
	LOCK_GUARD(&dc->lock);
	struct dc_token token = dc->address;

	token.addr = nic_address(window);
	token.len = window->len;
	token.rkey = nic_key(window);
	dc_token_format(out, &token);
	return strbuf_error(out);
}

const struct fabric_ops dc_fabric_ops = {
	.name = "dc",
	.token_header = DC_TOKEN_HEADER,
	.checksum = CHECKSUM_CRC64NVME,
	.has_ports = true,
	.header_varies = true,
	.open = dc_open,
	.close = dc_close,
	.alloc_block = nic_alloc_block,
	.free_block = nic_free_block,
	.rekey = nic_rekey,
	.import_block = nic_import_block,
	.release_block = nic_release_block,
	.token = dc_make_token,
	.reply = dc_reply_parse,
};
