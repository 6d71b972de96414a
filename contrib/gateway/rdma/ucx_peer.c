#include "rdma/ucx_peer.h"

#include "base/thread.h"
#include "rdma/wait.h"

/* Without this handler, UCX aborts the process when a transport fails. */
static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	struct ucx_peer *peer = arg;

	peer->failure = status;
}

static ucs_status_t connect_to(struct ucx_peer *peer, ucp_context_h context, const void *address)
{
	const ucp_worker_params_t worker = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	const ucp_ep_params_t ep = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address,
		.err_handler = { on_failure, peer },
	};
	ucs_status_t status = ucp_worker_create(context, &worker, &peer->worker);

	if (status == UCS_OK)
		status = ucp_worker_get_efd(peer->worker, &peer->wakeup_fd);
	if (status == UCS_OK)
		status = ucp_ep_create(peer->worker, &ep, &peer->ep);
	return status;
}

static void destroy_key(struct ucx_peer *peer, struct ucx_key *key)
{
	ucp_rkey_destroy(key->rkey);
	key->rkey = NULL;
	DL_DELETE(peer->keys, key);
}

/* When this returns, no operation of the peer's is left to touch our memory. */
static void fail(struct ucx_peer *peer, ucs_status_t status)
{
	peer->failure = status;
	keeper_forget(&peer->kept);
	while (peer->holds)
		pthread_cond_wait(&peer->kept.changed, &peer->kept.lock);
	while (peer->keys)
		destroy_key(peer, peer->keys);
	ucx_peer_destroy(&peer->kept);
}

void ucx_peer_destroy(struct kept *kept)
{
	struct ucx_peer *peer = container_of(kept, struct ucx_peer, kept);

	if (peer->worker)
		ucp_worker_destroy(
			peer->worker); /* and its endpoint, without waiting for anybody */
	peer->worker = NULL;
}

int ucx_peer_add_key(struct ucx_peer *peer, ucp_context_h context, const struct ucx_token *token,
		     struct ucx_key *key, struct err *err)
{
	LOCK_GUARD(&peer->kept.lock);
	int ret;

	if (!peer->worker && !peer->failure) {
		ucs_status_t status = connect_to(peer, context, token->worker);

		if (status != UCS_OK)
			fail(peer, status);
	}
	if (peer->failure)
		return err_set(err, -EHOSTUNREACH, "cannot reach the worker: %s",
			       ucs_status_string(peer->failure));
	ret = ucx_guard_unpack(peer->ep, token, &key->rkey, &key->segment, err);
	if (!ret)
		DL_APPEND(peer->keys, key);
	return ret;
}

void ucx_peer_drop_key(struct ucx_peer *peer, struct ucx_key *key)
{
	LOCK_GUARD(&peer->kept.lock);

	if (key->rkey)
		destroy_key(peer, key);
}

bool ucx_peer_hold(struct ucx_peer *peer)
{
	LOCK_GUARD(&peer->kept.lock);

	if (peer->failure)
		return false;
	peer->holds++;
	return true;
}

void ucx_peer_release(struct ucx_peer *peer)
{
	LOCK_GUARD(&peer->kept.lock);

	if (!--peer->holds)
		pthread_cond_broadcast(&peer->kept.changed);
}

static ucs_status_t await(struct ucx_peer *peer, ucs_status_ptr_t request, int64_t deadline)
{
	struct pollfd wakeup = { .fd = peer->wakeup_fd, .events = POLLIN };
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request))
		return UCS_PTR_STATUS(request);
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
		if (peer->failure || clock_now() >= deadline) {
			status = peer->failure ?: UCS_ERR_TIMED_OUT;
			break;
		}
		if (!ucp_worker_progress(peer->worker) && ucp_worker_arm(peer->worker) == UCS_OK)
			poll_until(&wakeup, 1, deadline);
	}
	ucp_request_free(request);
	return status;
}

static ucs_status_t move(struct ucx_peer *peer, ucp_rkey_h rkey, uint64_t addr,
			 const struct step *step)
{
	const ucp_request_param_t plain = { 0 };
	void *data = step->stage->data;
	ucs_status_t status;

	if (!step->to_peer)
		return await(peer, ucp_get_nbx(peer->ep, data, step->len, addr, rkey, &plain),
			     step->deadline);
	status = await(peer, ucp_put_nbx(peer->ep, data, step->len, addr, rkey, &plain),
		       step->deadline);
	/* A put is complete when the stage is free. Only a flush says that it has landed. */
	if (status == UCS_OK)
		status = await(peer, ucp_ep_flush_nbx(peer->ep, &plain), step->deadline);
	return status;
}

int ucx_peer_move(struct ucx_peer *peer, const struct ucx_key *key, uint64_t addr,
		  const struct step *step, struct err *err)
{
	LOCK_GUARD(&peer->kept.lock);

	if (!peer->failure) {
		ucs_status_t status = move(peer, key->rkey, addr, step) ?: peer->failure;

		if (status == UCS_OK)
			return 0;
		fail(peer, status);
	}
	return err_set(err, -ECOMM, "%s", ucs_status_string(peer->failure));
}
