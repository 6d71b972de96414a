#include "rdma/rc/initiator.h"

#include <fcntl.h>

#include "base/clock.h"
#include "rdma/rc/cm_events.h"
#include "rdma/rc/connect.h"
#include "rdma/rc/device_open.h"
#include "transport/token.h"

struct rc_window {
	struct remote_window base;
	struct rc_conn *conn; /* a counted reference */
	uint64_t addr;
	uint32_t rkey;
};

static const struct conn_cache_policy conn_policy = {
	.entry_size = sizeof(struct rc_conn),
	.limit = 1024,
	/* Idle connections must expire, because a host that dies sends no disconnect. */
	.idle_time = 60 * SEC,
	.halt = rc_conn_halt,
	.destroy = rc_conn_destroy,
};

static const struct conn_cache_policy device_policy = {
	.entry_size = sizeof(struct rc_device),
	.limit = 1024,
	.idle_time = FOREVER,
	.destroy = rc_device_destroy,
};

static struct rc_initiator *rc_of(struct initiator *initiator)
{
	return container_of(initiator, struct rc_initiator, base);
}

/*
 * Check that @client is allowed to make the gateway connect to @listener, the address in its token.
 * The check is done for every token, even if the connection is cached, because a different client
 * may have sent the token for which that connection was made.
 */
static int check_allowed(struct rc_initiator *rc, const union net_addr *listener,
			 const union net_addr *client, struct err *err)
{
	const struct subnets *allowed = &rc->base.config->allowed;
	char ip[INET6_ADDRSTRLEN];

	if (allowed->count ? subnets_contain(allowed, listener)
			   : net_addr_same_ip(listener, client) ||
				     rc_subnets_contain(&rc->subnets, listener))
		return 0;
	net_addr_format(listener, ip);
	if (allowed->count)
		return err_set(err, -EPERM, "%s is not in " ALLOW_FLAG, ip);
	return err_set(err, -EPERM,
		       "%s is neither the HTTP peer nor on an RDMA subnet (see " ALLOW_FLAG ")",
		       ip);
}

static int conn_get(struct rc_initiator *rc, const union net_addr *listener, int64_t deadline,
		    struct rc_conn **out, struct err *err)
{
	struct {
		uint8_t ip[16];
		uint16_t port;
	} key = { .port = net_addr_port(listener) };
	char ip[INET6_ADDRSTRLEN];
	struct conn_cache_entry *entry;
	int ret;

	net_addr_pack(listener, key.ip);
	ret = conn_cache_get(&rc->conns, &key, sizeof(key), &entry);
	if (ret)
		return err_set(err, ret, "no room for another connection");
	*out = container_of(entry, struct rc_conn, entry);
	ret = rc_conn_connect(*out, rc, listener, deadline, err);
	if (!ret)
		return 0;
	conn_cache_put(entry);
	net_addr_format(listener, ip);
	return err_wrap(err, ret, "cannot reach %s", ip);
}

static int rc_attach(struct initiator *initiator, const char *text, const union net_addr *client,
		     int64_t deadline, struct remote_window **out, struct err *err)
{
	struct rc_window *window;
	struct rc_token token;
	struct rc_conn *conn;
	int ret;

	if (rc_token_parse(text, &token))
		return err_set(err, -EINVAL, "malformed");
	ret = check_allowed(rc_of(initiator), &token.listener, client, err);
	if (!ret)
		ret = conn_get(rc_of(initiator), &token.listener, deadline, &conn, err);
	if (ret)
		return ret;
	window = malloc(sizeof(*window));
	if (!window) {
		conn_cache_put(&conn->entry);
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

static void rc_detach(struct remote_window *base)
{
	struct rc_window *window = container_of(base, struct rc_window, base);

	conn_cache_put(&window->conn->entry);
	free(window);
}

static int rc_move(struct remote_window *base, const struct transfer_step *step, struct err *err)
{
	struct rc_window *window = container_of(base, struct rc_window, base);

	return rc_conn_move(window->conn, window->addr + step->offset, window->rkey, step, err);
}

static int start(struct rc_initiator *rc, struct err *err)
{
	struct conn_cache_policy conns = conn_policy;
	const struct swept_cache caches[] = { { &rc->conns, &conns },
					      { &rc->devices, &device_policy } };
	int ret;

	conns.limit = rc->base.config->peers ?: conns.limit;
	rc->channel = rdma_create_event_channel();
	if (!rc->channel || fcntl(rc->channel->fd, F_SETFL, O_NONBLOCK))
		return err_sys(err, "no RDMA device with a connection manager");
	ret = event_thread_start(&rc->event_thread, "rc-reaper", caches, ARRAY_SIZE(caches), err);
	if (ret)
		return ret;
	rc->channel_watch = (struct fd_watch){ rc->channel->fd, rc_on_cm_events };
	ret = event_thread_watch(&rc->event_thread, &rc->channel_watch, err);
	if (ret)
		event_thread_stop(&rc->event_thread);
	return ret;
}

static void release(struct rc_initiator *rc)
{
	if (rc->channel)
		rdma_destroy_event_channel(rc->channel);
	rc_subnets_fini(&rc->subnets);
	free(rc);
}

static int rc_open(const struct initiator_config *config, struct initiator **out, struct err *err)
{
	struct rc_initiator *rc = calloc(1, sizeof(*rc));
	int ret;

	if (!rc)
		return err_nomem(err);
	rc->base = (struct initiator){ &rc_initiator_ops, config };
	rc_subnets_init(&rc->subnets);
	ret = start(rc, err);
	if (ret)
		release(rc);
	else
		*out = &rc->base;
	return ret;
}

static void rc_close(struct initiator *initiator)
{
	event_thread_stop(&rc_of(initiator)->event_thread);
	release(rc_of(initiator));
}

static unsigned rc_count_peers(struct initiator *initiator)
{
	return conn_cache_count_live(&rc_of(initiator)->conns);
}

const struct initiator_ops rc_initiator_ops = {
	.name = "rc",
	.token_header = RC_TOKEN_HEADER,
	.reply_header = RC_REPLY_HEADER,
	.open = rc_open,
	.close = rc_close,
	.count_peers = rc_count_peers,
	.attach = rc_attach,
	.detach = rc_detach,
	.move = rc_move,
};
