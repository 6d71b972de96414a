#include "rdma/ucx/initiator.h"

#include <stdio.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "rdma/ucx/peer.h"
#include "rdma/ucx/program_buffer.h"
#include "transport/ucx_context.h"

#define REGIONS_PER_PEER 16

struct ucx_window {
	struct remote_window base;
	/* One of these is set, and is a counted reference. */
	struct ucx_region *region;
	struct program_buffer *buffer;
	uint64_t addr;
};

/*
 * A region is a block of memory that a client has registered. Cached regions expire quickly,
 * because our mapping keeps the memory allocated even after the client has freed it.
 */
static const struct conn_cache_policy region_policy = {
	.entry_size = sizeof(struct ucx_region),
	.idle_time = 10 * SEC,
	.destroy = ucx_region_destroy,
};

/* A program's buffer can be far larger than a pool, so it expires sooner still. */
static const struct conn_cache_policy buffer_policy = {
	.entry_size = sizeof(struct program_buffer),
	.limit = 4096, /* as many segments as Linux allows by default */
	.idle_time = SEC,
	.destroy = program_buffer_destroy,
};

static const struct conn_cache_policy peer_policy = {
	.entry_size = sizeof(struct ucx_peer),
	.limit = 256,
	.idle_time = 60 * SEC,
	.halt = ucx_peer_halt,
	.destroy = ucx_peer_destroy,
};

static struct ucx_initiator *ucx_of(struct initiator *initiator)
{
	return container_of(initiator, struct ucx_initiator, base);
}

/*
 * An address belongs to this host if the kernel picks that same address as the source address for
 * reaching it. Connecting a datagram socket looks up the route, and sends nothing.
 */
static bool is_on_this_host(const union net_addr *addr)
{
	union net_addr source;
	socklen_t len = sizeof(source);
	bool local;
	int fd;

	if (net_addr_is_loopback(addr))
		return true;
	fd = socket(addr->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	local = !connect(fd, &addr->sa, sizeof(*addr)) && !getsockname(fd, &source.sa, &len) &&
		net_addr_same_ip(&source, addr);
	close(fd);
	return local;
}

/*
 * A worker address is opaque, so we cannot check where it leads. We can only check the HTTP peer
 * that sent the token. If the token can only be for shared memory, that peer must be on this host:
 * a token from another host could only name the shared memory of some other client.
 */
static int check_allowed(const struct initiator_config *config, const union net_addr *client,
			 bool names_segment, struct err *err)
{
	char ip[INET6_ADDRSTRLEN];
	const char *why;

	if (config->allowed.count && !subnets_contain(&config->allowed, client))
		why = "is not in " ALLOW_FLAG;
	else if (names_segment && !ucx_transports_have_sysv(&config->ucx_transports))
		why = "offers shared memory, which is not in " UCX_TRANSPORTS_FLAG;
	else if (names_segment && !is_on_this_host(client))
		why = "offers shared memory, but is on another host";
	else if (!*config->ucx_transports.names && !is_on_this_host(client))
		why = "is on another host, and " UCX_ONLY_SHARED_MEMORY;
	else
		return 0;
	net_addr_format(client, ip);
	return err_set(err, -EPERM, "the HTTP peer %s %s", ip, why);
}

static int set_up_region_once(struct ucx_initiator *ucx, struct ucx_region *region,
			      const struct ucx_token *token, struct err *err)
{
	LOCK_GUARD(&region->entry.lock);
	struct conn_cache_entry *entry;
	int ret;

	if (region->peer)
		return ucx_peer_check(region->peer, err);
	ret = conn_cache_get(&ucx->peers, token->worker, token->worker_len, &entry);
	if (ret)
		return err_set(err, ret, "no room for another peer");
	ret = ucx_peer_add_region(container_of(entry, struct ucx_peer, entry), ucx, token, region,
				  err);
	if (ret)
		conn_cache_put(entry);
	return ret;
}

static int region_get(struct ucx_initiator *ucx, const struct ucx_token *token,
		      struct ucx_region **out, struct err *err)
{
	uint8_t name[sizeof(token->region) + UCX_WORKER_MAX];
	struct conn_cache_entry *entry;
	int ret;

	memcpy(mempcpy(name, &token->region, sizeof(token->region)), token->worker,
	       token->worker_len);
	ret = conn_cache_get(&ucx->regions, name, sizeof(token->region) + token->worker_len,
			     &entry);
	if (ret)
		return err_set(err, ret, "no room for another key");
	*out = container_of(entry, struct ucx_region, entry);
	ret = set_up_region_once(ucx, *out, token, err);
	if (ret) {
		conn_cache_evict(entry);
		conn_cache_put(entry);
	}
	return ret;
}

static int window_map(struct ucx_window *window, struct shm_segment *segment, struct err *err)
{
	window->base.mapped = shm_segment_window(segment, window->addr, window->base.len);
	if (!window->base.mapped)
		return err_set(err, -EINVAL, "the window is outside the memory that its key opens");
	return 0;
}

static void ucx_detach(struct remote_window *base)
{
	struct ucx_window *window = container_of(base, struct ucx_window, base);

	if (window->buffer) {
		conn_cache_put(&window->buffer->entry);
	} else if (window->region) {
		if (!window->region->segment.map.base)
			ucx_peer_drop_if_unused(window->region->peer);
		conn_cache_put(&window->region->entry);
	}
	free(window);
}

static int attach_buffer(struct ucx_window *window, const struct segment_token *token,
			 const union net_addr *client, struct err *err)
{
	struct ucx_initiator *ucx = ucx_of(window->base.initiator);
	int ret =
		check_allowed(ucx->base.config, client, true, err)
			?: program_buffer_get(&ucx->buffers, &token->segment, &window->buffer, err);

	if (ret)
		return ret;
	window->addr = token->offset;
	window->base.len = token->len;
	window->base.share = &window->buffer->share;
	return window_map(window, &window->buffer->segment, err);
}

static int attach_region(struct ucx_window *window, const char *text, const union net_addr *client,
			 struct err *err)
{
	struct ucx_initiator *ucx = ucx_of(window->base.initiator);
	/*
	 * UCX is not told the lengths of the worker address and the packed rkey, and may read past
	 * their ends. So pad both with zeros.
	 */
	struct ucx_token token = { 0 };
	struct ucx_region *region;
	int ret;

	if (ucx_token_parse(text, &token))
		return err_set(err, -EINVAL, "malformed, or of an unknown version");
	ret = check_allowed(ucx->base.config, client, false, err);
	if (!ret)
		ret = ucx_check_token(&token, err);
	if (!ret)
		ret = region_get(ucx, &token, &region, err);
	if (ret)
		return ret;
	window->region = region;
	window->addr = token.addr;
	window->base.len = token.len;
	window->base.share = &region->peer->share;
	return region->segment.map.base ? window_map(window, &region->segment, err) : 0;
}

static int ucx_attach(struct initiator *initiator, const char *text, const union net_addr *client,
		      int64_t deadline, struct remote_window **out, struct err *err)
{
	struct ucx_window *window = malloc(sizeof(*window));
	struct segment_token token;
	int ret;

	if (!window)
		return err_nomem(err);
	*window = (struct ucx_window){ .base = { initiator, .step_max = SIZE_MAX } };
	ret = segment_token_parse(text, &token) == 0 ? attach_buffer(window, &token, client, err)
						     : attach_region(window, text, client, err);
	if (ret)
		ucx_detach(&window->base);
	else
		*out = &window->base;
	return ret;
}

static int ucx_move(struct remote_window *base, const struct transfer_step *step, struct err *err)
{
	struct ucx_window *window = container_of(base, struct ucx_window, base);

	return ucx_region_move(window->region, window->addr + step->offset, step, err);
}

/*
 * Send UCX's errors and warnings to our log, as it would otherwise print them on stdout. Other
 * levels, such as the traces that UCX_LOG_LEVEL asks for, are left to UCX.
 */
static ucs_log_func_rc_t relay_log(const char *file, unsigned line, const char *function,
				   ucs_log_level_t level, const ucs_log_component_config_t *config,
				   const char *fmt, va_list args)
{
	char message[512];

	if (level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN)
		return UCS_LOG_FUNC_RC_CONTINUE;
	vsnprintf(message, sizeof(message), fmt, args);
	log_warn("UCX: %s", message);
	return UCS_LOG_FUNC_RC_STOP;
}

static void set_tcp_defaults(void)
{
	/* Connect without blocking. Otherwise a peer that never answers defeats our deadlines. */
	setenv("UCX_TCP_CONN_NB", "y", 0);
	/*
	 * Listen above the range of ephemeral ports, from which mounts get their ports. Otherwise
	 * one of our UCX workers could be given a dead mount's port, and a late token from that
	 * mount would make another of our workers connect to the first. That is dangerous, because
	 * UCX can abort if a worker is destroyed while it is accepting a connection.
	 */
	setenv("UCX_TCP_PORT_RANGE", "61000-65535", 0);
}

static int start(struct ucx_initiator *ucx, struct err *err)
{
	const struct ucx_transports *transports = &ucx->base.config->ucx_transports;
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
		.mt_workers_shared = 1,
	};
	struct conn_cache_policy regions = region_policy, peers = peer_policy;
	const struct swept_cache caches[] = { { &ucx->regions, &regions },
					      { &ucx->peers, &peers },
					      { &ucx->buffers, &buffer_policy } };
	ucs_status_t status;
	int ret;

	peers.limit = ucx->base.config->peers ?: peers.limit;
	regions.limit = REGIONS_PER_PEER * peers.limit;
	ucs_log_push_handler(relay_log);
	/* UCX warns about settings for a transport that is not in use. */
	if (strstr(transports->names, "tcp"))
		set_tcp_defaults();
	/*
	 * We create a UCX worker for every peer, and each worker starts with this many receive
	 * buffers for each shared memory transport. We need fewer than UCX's default.
	 */
	setenv("UCX_MM_RX_BUFS_GROW", "128", 0);
	status = ucx_context_create(&params, transports, &ucx->context);
	if (status != UCS_OK)
		return err_set(err, -ENODEV, "cannot start UCX: %s", ucs_status_string(status));
	ret = event_thread_start(&ucx->event_thread, "ucx-reaper", caches, ARRAY_SIZE(caches), err);
	if (ret)
		ucp_cleanup(ucx->context);
	return ret;
}

static int ucx_open(const struct initiator_config *config, struct initiator **out, struct err *err)
{
	struct ucx_initiator *ucx = calloc(1, sizeof(*ucx));
	int ret;

	if (!ucx)
		return err_nomem(err);
	ucx->base = (struct initiator){ &ucx_initiator_ops, config };
	ret = start(ucx, err);
	if (ret)
		free(ucx);
	else
		*out = &ucx->base;
	return ret;
}

static void ucx_close(struct initiator *initiator)
{
	struct ucx_initiator *ucx = ucx_of(initiator);

	event_thread_stop(&ucx->event_thread);
	ucp_cleanup(ucx->context);
	free(ucx);
}

static unsigned ucx_count_peers(struct initiator *initiator)
{
	return conn_cache_count_live(&ucx_of(initiator)->peers);
}

const struct initiator_ops ucx_initiator_ops = {
	.name = "ucx",
	.token_header = UCX_TOKEN_HEADER,
	.reply_header = UCX_REPLY_HEADER,
	.open = ucx_open,
	.close = ucx_close,
	.count_peers = ucx_count_peers,
	.attach = ucx_attach,
	.detach = ucx_detach,
	.move = ucx_move,
};
