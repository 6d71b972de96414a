/* The rc initiator: it dials the listener that a token names, and keeps the connection. */
#include "base/clock.h"
#include "rdma/rc_conn.h"
#include "transport/token.h"

struct rc_initiator {
	struct initiator base;
	struct rc_devices devices;
	struct keeper conns; /* by the listener's address */
};

struct rc_window {
	struct window base;
	struct rc_conn *conn; /* a reference */
	uint64_t addr;
	uint32_t rkey;
};

static const struct keeper_policy conn_policy = { sizeof(struct rc_conn), 1024, 60 * SEC,
						  rc_conn_destroy };

static struct rc_initiator *rc_of(struct initiator *initiator)
{
	return container_of(initiator, struct rc_initiator, base);
}

static int conn_get(struct rc_initiator *rc, const union net_addr *listener, int64_t deadline,
		    struct rc_conn **out, struct err *err)
{
	struct {
		uint8_t ip[16];
		uint16_t port;
	} name = { .port = net_addr_port(listener) };
	char ip[INET6_ADDRSTRLEN];
	struct kept *kept;
	int ret;

	net_addr_pack(listener, name.ip);
	ret = keeper_get(&rc->conns, &name, sizeof(name), &kept);
	if (ret)
		return err_set(err, ret, "no room for another connection");
	*out = container_of(kept, struct rc_conn, kept);
	ret = rc_conn_ensure(*out, &rc->devices, listener, deadline, err);
	if (!ret)
		return 0;
	keeper_put(kept);
	net_addr_format(listener, ip);
	return err_wrap(err, ret, "cannot reach %s", ip);
}

static int rc_attach(struct initiator *initiator, const char *text, int64_t deadline,
		     struct window **out, struct err *err)
{
	struct rc_window *window;
	struct rc_token token;
	struct rc_conn *conn;
	int ret;

	if (rc_token_parse(text, &token))
		return err_set(err, -EINVAL, "malformed");
	ret = conn_get(rc_of(initiator), &token.listener, deadline, &conn, err);
	if (ret == -ESTALE) /* another client may be listening there by now */
		ret = conn_get(rc_of(initiator), &token.listener, deadline, &conn, err);
	if (ret)
		return ret;
	window = malloc(sizeof(*window));
	if (!window) {
		keeper_put(&conn->kept);
		return err_nomem(err);
	}
	*window = (struct rc_window){
		.base = { .initiator = initiator,
			  .len = token.len,
			  .step_max = conn->message_max,
			  .share = &conn->share },
		.conn = conn,
		.addr = token.addr,
		.rkey = token.rkey,
	};
	*out = &window->base;
	return 0;
}

static void rc_detach(struct window *base)
{
	struct rc_window *window = container_of(base, struct rc_window, base);

	keeper_put(&window->conn->kept);
	free(window);
}

static int rc_move(struct window *base, const struct step *step, struct err *err)
{
	struct rc_window *window = container_of(base, struct rc_window, base);

	return rc_conn_move(window->conn, window->addr + step->offset, window->rkey, step, err);
}

static bool rc_sweep(struct initiator *initiator, int64_t now)
{
	return keeper_sweep(&rc_of(initiator)->conns, now);
}

static int rc_open(struct initiator **out, struct err *err)
{
	struct rdma_event_channel *trial = rdma_create_event_channel();
	struct rc_initiator *rc;

	if (!trial)
		return err_sys(err, "no RDMA device with a connection manager");
	rdma_destroy_event_channel(trial);
	rc = calloc(1, sizeof(*rc));
	if (!rc)
		return err_nomem(err);
	rc->base.ops = &rc_initiator_ops;
	rc_devices_init(&rc->devices);
	keeper_init(&rc->conns, &conn_policy);
	*out = &rc->base;
	return 0;
}

static void rc_close(struct initiator *initiator)
{
	struct rc_initiator *rc = rc_of(initiator);

	keeper_fini(&rc->conns);
	rc_devices_fini(&rc->devices);
	free(rc);
}

const struct initiator_ops rc_initiator_ops = {
	.name = "rc",
	.token_header = RC_TOKEN_HEADER,
	.reply_header = RC_REPLY_HEADER,
	.open = rc_open,
	.close = rc_close,
	.attach = rc_attach,
	.detach = rc_detach,
	.move = rc_move,
	.sweep = rc_sweep,
};
