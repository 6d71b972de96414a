#include "rdma/ucx/peer.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "rdma/common/completion_wait.h"

#define ARM_ATTEMPTS 16
#define WRONG_WORKER UCS_ERR_FIRST_ENDPOINT_FAILURE /* a status that UCX itself never gives */

static const char *status_text(ucs_status_t status)
{
	if (status == WRONG_WORKER)
		return "the token's address now leads to another worker";
	return ucs_status_string(status);
}

/* The first failure stands. It only marks the peer, and wakes those who wait for it. */
static void fail(struct ucx_peer *peer, ucs_status_t status) REQUIRES(conn_entry_lock)
{
	if (peer->failure)
		return;
	peer->failure = status;
	if (peer->regions && status != UCS_ERR_CANCELED)
		log_info("ucx: dropping a peer: %s", status_text(status));
	conn_cache_evict(&peer->entry);
	if (peer->step_running)
		ucp_worker_signal(peer->worker);
	pthread_cond_broadcast(&peer->entry.changed);
}

static int report(const struct ucx_peer *peer, int error, struct err *err) REQUIRES(conn_entry_lock)
{
	return err_set(err, error, "%s", status_text(peer->failure));
}

static int report_unreachable(const struct ucx_peer *peer, struct err *err)
	REQUIRES(conn_entry_lock)
{
	bool needs_network = peer->failure == UCS_ERR_UNREACHABLE &&
			     !*peer->ucx->base.config->ucx_transports.names;

	return err_set(err, peer->ep ? -ESTALE : -EHOSTUNREACH, "cannot reach the worker: %s%s",
		       status_text(peer->failure),
		       needs_network ? "; " UCX_ONLY_SHARED_MEMORY : "");
}

/* Called from the worker's progress, and so under the lock. Without it, UCX would abort. */
static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	struct ucx_peer *peer = arg;

	ASSUME_LOCKED(&peer->entry.lock);
	fail(peer, status);
}

/* Likewise. */
static ucs_status_t on_answer(void *arg, const void *header, size_t header_len, void *data,
			      size_t len, const ucp_am_recv_param_t *from)
{
	struct ucx_peer *peer = arg;

	ASSUME_LOCKED(&peer->entry.lock);
	if (ucx_identity_matches(header, header_len, peer->fingerprint))
		peer->identified = true;
	else if (!peer->identified)
		fail(peer, WRONG_WORKER);
	return UCS_OK;
}

/* Leave the worker so that its descriptor is readable when it next needs progress. */
static void progress_and_arm(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	for (int round = 0; round < ARM_ATTEMPTS; round++)
		if (peer->failure || (!ucp_worker_progress(peer->worker) &&
				      ucp_worker_arm(peer->worker) != UCS_ERR_BUSY))
			return;
	ucp_worker_signal(peer->worker); /* the rest is the reaper's, in its turn */
}

static void on_wakeup(struct fd_watch *watch)
{
	struct ucx_peer *peer = container_of(watch, struct ucx_peer, wakeup);
	LOCK_GUARD(&peer->entry.lock);

	if (!peer->step_running)
		progress_and_arm(peer);
}

static void on_process_exit(struct fd_watch *watch)
{
	struct ucx_peer *peer = container_of(watch, struct ucx_peer, process);
	LOCK_GUARD(&peer->entry.lock);

	peer->ucx->exited[peer->ucx->exit_count++ % UCX_EXITS_REMEMBERED] = peer->fingerprint;
	fail(peer, UCS_ERR_CONNECTION_RESET);
}

static bool has_exited(const struct ucx_peer *peer)
{
	for (size_t i = 0; i < UCX_EXITS_REMEMBERED; i++)
		if (peer->ucx->exited[i] == peer->fingerprint)
			return true;
	return false;
}

/* Shared memory has no connection to break. Where this cannot be had, the idle times serve. */
static void watch_process(struct ucx_peer *peer, pid_t pid) REQUIRES(conn_entry_lock)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);
	struct err ignored;

	if (fd < 0)
		return;
	peer->process = (struct fd_watch){ fd, on_process_exit };
	event_thread_watch(&peer->ucx->event_thread, &peer->process, &ignored);
}

static ucs_status_t connect_to(struct ucx_peer *peer, const void *address) REQUIRES(conn_entry_lock)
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
	ucs_status_t status = ucp_worker_create(peer->ucx->context, &worker, &peer->worker);

	if (status == UCS_OK)
		status = ucp_worker_get_efd(peer->worker, &peer->wakeup.fd);
	if (status == UCS_OK) /* it may have been given a dead peer's port */
		status = ucx_identity_serve(&peer->own_identity, peer->worker, NULL, 0);
	if (status == UCS_OK)
		status = ucx_am_listen(peer->worker, UCX_AM_ANSWER, on_answer, peer);
	if (status == UCS_OK)
		status = ucp_ep_create(peer->worker, &ep, &peer->ep);
	return status;
}

static void drop_key(struct ucx_region *region) REQUIRES(conn_entry_lock)
{
	if (region->rkey)
		ucp_rkey_destroy(region->rkey);
	region->rkey = NULL;
}

int ucx_peer_check(struct ucx_peer *peer, struct err *err)
{
	LOCK_GUARD(&peer->entry.lock);

	return peer->failure ? report(peer, -ESTALE, err) : 0;
}

int ucx_peer_add_region(struct ucx_peer *peer, struct ucx_initiator *ucx,
			const struct ucx_token *token, struct ucx_region *region, struct err *err)
{
	LOCK_GUARD(&peer->entry.lock);
	int ret;

	if (!peer->ucx) {
		ucs_status_t status;

		peer->ucx = ucx;
		peer->fingerprint = ucx_fingerprint(token->worker, token->worker_len);
		status = has_exited(peer) ? UCS_ERR_CONNECTION_RESET
					  : connect_to(peer, token->worker);
		if (status != UCS_OK)
			fail(peer, status);
	}
	if (peer->failure)
		return report_unreachable(peer, err);
	ret = ucx_unpack_key(peer->ep, token, &region->rkey, &region->segment, err);
	if (ret) {
		if (!peer->regions) /* most likely a late token of a client that has gone */
			fail(peer, UCS_ERR_CANCELED);
		return ret;
	}
	if (region->segment.map.base)
		drop_key(region);
	if (region->segment.creator && !peer->process.ready)
		watch_process(peer, region->segment.creator);
	region->peer = peer;
	DL_APPEND(peer->regions, region);
	return 0;
}

/* Return: 0, or -ETIMEDOUT once @deadline has passed. */
static int progress(struct ucx_peer *peer, int64_t deadline) REQUIRES(conn_entry_lock)
{
	struct pollfd wakeup = { .fd = peer->wakeup.fd, .events = POLLIN };

	if (ucp_worker_progress(peer->worker) || peer->failure)
		return clock_now() < deadline ? 0 : -ETIMEDOUT;
	if (peer->ucx->base.config->busy_poll || ucp_worker_arm(peer->worker) != UCS_OK)
		return wait_busy(&peer->entry.lock, deadline);
	return wait_asleep(&peer->entry.lock, &wakeup, 1, deadline);
}

static ucs_status_t await(struct ucx_peer *peer, ucs_status_ptr_t request, int64_t deadline)
	REQUIRES(conn_entry_lock)
{
	ucs_status_t status;
	int timed_out = 0;

	if (!UCS_PTR_IS_PTR(request))
		return UCS_PTR_STATUS(request) ?: peer->failure;
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS && !peer->failure &&
	       !timed_out)
		timed_out = progress(peer, deadline);
	ucp_request_free(request);
	return peer->failure ?: status == UCS_INPROGRESS ? UCS_ERR_TIMED_OUT : status;
}

static ucs_status_t identify(struct ucx_peer *peer, int64_t deadline) REQUIRES(conn_entry_lock)
{
	ucs_status_t status = await(peer, ucx_identity_ask(peer->ep), deadline);
	int timed_out = 0;

	if (status != UCS_OK)
		return status;
	while (!peer->identified && !peer->failure && !timed_out)
		timed_out = progress(peer, deadline);
	return peer->failure ?: peer->identified ? UCS_OK : UCS_ERR_TIMED_OUT;
}

static ucs_status_t move(struct ucx_peer *peer, ucp_rkey_h rkey, uint64_t addr,
			 const struct transfer_step *step) REQUIRES(conn_entry_lock)
{
	const ucp_request_param_t defaults = { 0 };
	void *data = step->buffer->data;
	ucs_status_t status;

	if (!step->to_peer)
		return await(peer, ucp_get_nbx(peer->ep, data, step->len, addr, rkey, &defaults),
			     step->deadline);
	status = await(peer, ucp_put_nbx(peer->ep, data, step->len, addr, rkey, &defaults),
		       step->deadline);
	/* A put is complete when the stage is free. Only a flush says that it has landed. */
	if (status == UCS_OK)
		status = await(peer, ucp_ep_flush_nbx(peer->ep, &defaults), step->deadline);
	return status;
}

static void take_worker(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	peer->step_running = true;
	if (peer->wakeup.ready)
		event_thread_mute(&peer->ucx->event_thread, &peer->wakeup, true);
}

/*
 * The reaper gets the worker only after a first step. If it found a new peer dead before that, the
 * step would take the failure for another's, and connect again and again.
 */
static void release_worker(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	struct err ignored; /* the idle times serve */

	progress_and_arm(peer);
	peer->step_running = false;
	pthread_cond_broadcast(&peer->entry.changed);
	if (peer->wakeup.ready) {
		event_thread_mute(&peer->ucx->event_thread, &peer->wakeup, false);
	} else {
		peer->wakeup.ready = on_wakeup;
		event_thread_watch(&peer->ucx->event_thread, &peer->wakeup, &ignored);
	}
}

int ucx_region_move(struct ucx_region *region, uint64_t addr, const struct transfer_step *step,
		    struct err *err)
{
	struct ucx_peer *peer = region->peer;
	LOCK_GUARD(&peer->entry.lock);
	ucs_status_t status;

	while (peer->step_running && !peer->failure)
		if (cond_wait_until(&peer->entry.changed, &peer->entry.lock.mutex, step->deadline))
			return err_set(err, -ETIMEDOUT, "the peer stayed busy with other steps");
	if (peer->failure) /* a silent peer would be as silent on a new connection */
		return report(peer, peer->failure == UCS_ERR_TIMED_OUT ? -ETIMEDOUT : -ESTALE, err);
	take_worker(peer);
	status = peer->identified ? UCS_OK : identify(peer, step->deadline);
	if (status == UCS_OK)
		status = move(peer, region->rkey, addr, step);
	if (status != UCS_OK)
		fail(peer, status);
	release_worker(peer);
	if (status == UCS_OK)
		return 0;
	while (peer->worker) /* until it is gone, it may touch the stage */
		pthread_cond_wait(&peer->entry.changed, &peer->entry.lock.mutex);
	return report(peer, -ECOMM, err);
}

void ucx_peer_drop_if_unused(struct ucx_peer *peer)
{
	LOCK_GUARD(&peer->entry.lock);

	if (!peer->wakeup.ready && !peer->step_running)
		fail(peer, UCS_ERR_CANCELED);
}

void ucx_peer_halt(struct conn_cache_entry *entry)
{
	struct ucx_peer *peer = container_of(entry, struct ucx_peer, entry);
	LOCK_GUARD(&entry->lock);
	struct ucx_region *region;

	if (!peer->worker)
		return;
	while (peer->step_running) /* not for long, since the failure has woken it */
		pthread_cond_wait(&entry->changed, &entry->lock.mutex);
	event_thread_unwatch(&peer->ucx->event_thread, &peer->wakeup);
	event_thread_unwatch(&peer->ucx->event_thread, &peer->process);
	DL_FOREACH(peer->regions, region) {
		drop_key(region);
		conn_cache_evict(&region->entry);
	}
	ucp_worker_destroy(peer->worker); /* and its endpoint, without waiting for anybody */
	peer->worker = NULL;
	pthread_cond_broadcast(&entry->changed);
}

void ucx_peer_destroy(struct conn_cache_entry *entry)
{
	struct ucx_peer *peer = container_of(entry, struct ucx_peer, entry);

	if (peer->process.ready)
		close(peer->process.fd);
}

void ucx_region_destroy(struct conn_cache_entry *entry)
{
	struct ucx_region *region = container_of(entry, struct ucx_region, entry);
	struct ucx_peer *peer = region->peer;

	if (!peer)
		return;
	LOCK(&peer->entry.lock);
	drop_key(region);
	DL_DELETE(peer->regions, region);
	UNLOCK(&peer->entry.lock);
	shm_segment_detach(&region->segment);
	conn_cache_put(&peer->entry);
}
