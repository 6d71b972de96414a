/* The ucx initiator: it keeps peers and their regions, and maps a region where UCX can. */
#include <stdio.h>
#include <sys/mman.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "rdma/ucx_guard.h"
#include "rdma/ucx_peer.h"

struct ucx_initiator {
	struct initiator base;
	ucp_context_h context;
	struct keeper peers;   /* by worker address */
	struct keeper regions; /* by worker address and region number */
};

/* One registration of a peer's. Its lock comes before the peer's. */
struct region {
	struct kept kept;
	struct ucx_peer *peer; /* a reference; NULL until the region is set up */
	struct ucx_key key;

	char *mapped; /* where we have the key's segment, if it has one; else NULL */
};

struct ucx_window {
	struct window base;
	struct region *region; /* a reference; and a hold on its peer if it is mapped */
	uint64_t addr;
};

static struct ucx_initiator *ucx_of(struct initiator *initiator)
{
	return container_of(initiator, struct ucx_initiator, base);
}

static void region_destroy(struct kept *kept)
{
	struct region *region = container_of(kept, struct region, kept);

	if (region->peer) {
		ucx_peer_drop_key(region->peer, &region->key);
		keeper_put(&region->peer->kept);
	}
}

/* Regions go soon, because our mapping keeps the memory of a dead client allocated. */
static const struct keeper_policy region_policy = { sizeof(struct region), 4096, 10 * SEC,
						    region_destroy };
static const struct keeper_policy peer_policy = { sizeof(struct ucx_peer), 256, 60 * SEC,
						  ucx_peer_destroy };

/* UCX turns any address into a pointer, so only a segment whose bounds we know is used as one. */
static void region_map(struct region *region)
{
	const struct ucx_key *key = &region->key;
	void *local;

	if (key->segment.len && ucp_rkey_ptr(key->rkey, key->segment.addr, &local) == UCS_OK)
		region->mapped = local;
}

static int region_set_up(struct ucx_initiator *ucx, struct region *region,
			 const struct ucx_token *token, struct err *err)
{
	struct ucx_peer *peer;
	struct kept *kept;
	int ret = keeper_get(&ucx->peers, token->worker, token->worker_len, &kept);

	if (ret)
		return err_set(err, ret, "no room for another peer");
	peer = container_of(kept, struct ucx_peer, kept);
	ret = ucx_peer_add_key(peer, ucx->context, token, &region->key, err);
	if (ret) {
		keeper_put(kept);
		return ret;
	}
	if (ucx_peer_hold(peer)) {
		region_map(region);
		ucx_peer_release(peer);
	}
	region->peer = peer;
	return 0;
}

/* Take a reference to the token's region, and a hold on its peer. -ESTALE: that peer has failed. */
static int region_get(struct ucx_initiator *ucx, const struct ucx_token *token, struct region **out,
		      struct err *err)
{
	uint8_t name[sizeof(token->region) + UCX_WORKER_MAX];
	struct region *region;
	struct kept *kept;
	int ret;

	memcpy(mempcpy(name, &token->region, sizeof(token->region)), token->worker,
	       token->worker_len);
	ret = keeper_get(&ucx->regions, name, sizeof(token->region) + token->worker_len, &kept);
	if (ret)
		return err_set(err, ret, "no room for another key");
	region = container_of(kept, struct region, kept);
	pthread_mutex_lock(&kept->lock);
	ret = region->peer ? 0 : region_set_up(ucx, region, token, err);
	pthread_mutex_unlock(&kept->lock);
	if (!ret && !ucx_peer_hold(region->peer))
		ret = err_set(err, -ESTALE, "the connection to the worker has failed");
	if (ret) {
		keeper_forget(kept);
		keeper_put(kept);
		return ret;
	}
	*out = region;
	return 0;
}

static int window_map(struct ucx_window *window, struct err *err)
{
	const struct region *region = window->region;
	const struct ucx_segment *segment = &region->key.segment;
	uint64_t offset = window->addr - segment->addr;

	if (offset > segment->len || window->base.len > segment->len - offset)
		return err_set(err, -EINVAL, "the window is outside the memory that its key opens");
	window->base.mapped = region->mapped + offset;
#ifdef MADV_POPULATE_READ
	/* One call instead of a fault for each page. Shared memory comes out writable too. */
	madvise(region->mapped + align_down(offset, getpagesize()),
		window->base.len + offset % getpagesize(), MADV_POPULATE_READ);
#endif
	return 0;
}

static void ucx_detach(struct window *base)
{
	struct ucx_window *window = container_of(base, struct ucx_window, base);

	if (window->region->mapped)
		ucx_peer_release(window->region->peer);
	keeper_put(&window->region->kept);
	free(window);
}

static int ucx_attach(struct initiator *initiator, const char *text, int64_t deadline,
		      struct window **out, struct err *err)
{
	struct ucx_token token = { 0 }; /* UCX is not told where the address and the key end */
	struct ucx_window *window;
	int ret;

	if (ucx_token_parse(text, &token))
		return err_set(err, -EINVAL, "malformed, or of an unknown version");
	ret = ucx_guard_check(&token, err);
	if (ret)
		return ret;
	window = malloc(sizeof(*window));
	if (!window)
		return err_nomem(err);
	*window = (struct ucx_window){ { initiator, token.len, .step_max = SIZE_MAX },
				       .addr = token.addr };
	ret = region_get(ucx_of(initiator), &token, &window->region, err);
	if (ret == -ESTALE)
		ret = region_get(ucx_of(initiator), &token, &window->region, err);
	if (ret) {
		free(window);
		return ret;
	}
	window->base.share = &window->region->peer->share;
	if (window->region->mapped)
		ret = window_map(window, err);
	else
		ucx_peer_release(window->region->peer);
	if (ret)
		ucx_detach(&window->base);
	else
		*out = &window->base;
	return ret;
}

static int ucx_move(struct window *base, const struct step *step, struct err *err)
{
	struct ucx_window *window = container_of(base, struct ucx_window, base);

	return ucx_peer_move(window->region->peer, &window->region->key,
			     window->addr + step->offset, step, err);
}

static bool ucx_sweep(struct initiator *initiator, int64_t now)
{
	struct ucx_initiator *ucx = ucx_of(initiator);
	bool regions_left = keeper_sweep(&ucx->regions, now);

	return keeper_sweep(&ucx->peers, now) || regions_left;
}

/* Left to itself, UCX complains on stdout. What it was asked to trace still goes its own way. */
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

static int ucx_open(struct initiator **out, struct err *err)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
		.mt_workers_shared = 1,
	};
	struct ucx_initiator *ucx = calloc(1, sizeof(*ucx));
	ucs_status_t status;

	if (!ucx)
		return err_nomem(err);
	ucs_log_push_handler(relay_log);
	setenv("UCX_TCP_CONN_NB", "y",
	       0); /* or a peer that never answers would outlast any deadline */
	status = ucp_init(&params, NULL, &ucx->context);
	if (status != UCS_OK) {
		free(ucx);
		return err_set(err, -ENODEV, "cannot start UCX: %s", ucs_status_string(status));
	}
	ucx->base.ops = &ucx_initiator_ops;
	keeper_init(&ucx->peers, &peer_policy);
	keeper_init(&ucx->regions, &region_policy);
	*out = &ucx->base;
	return 0;
}

static void ucx_close(struct initiator *initiator)
{
	struct ucx_initiator *ucx = ucx_of(initiator);

	keeper_fini(&ucx->regions);
	keeper_fini(&ucx->peers);
	ucp_cleanup(ucx->context);
	free(ucx);
}

const struct initiator_ops ucx_initiator_ops = {
	.name = "ucx",
	.token_header = UCX_TOKEN_HEADER,
	.reply_header = UCX_REPLY_HEADER,
	.open = ucx_open,
	.close = ucx_close,
	.attach = ucx_attach,
	.detach = ucx_detach,
	.move = ucx_move,
	.sweep = ucx_sweep,
};
