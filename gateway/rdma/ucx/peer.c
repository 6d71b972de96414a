#include "rdma/ucx/peer.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "rdma/common/completion_wait.h"

#define ARM_ATTEMPTS 16
/*
 * Our own status for an endpoint that leads to a different worker than the token names: see
 * identify(). The value is from a range that UCX never returns.
 */
#define WRONG_WORKER UCS_ERR_FIRST_ENDPOINT_FAILURE

static const char *status_text(ucs_status_t status)
{
	if (status == WRONG_WORKER)
		return "the token's address now leads to another worker";
	return ucs_status_string(status);
}

/*
 * Mark the peer as failed, evict it, and wake its waiters. Only the first failure is recorded. The
 * worker is destroyed later, by ucx_peer_halt().
 */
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

/*
 * The endpoint's error handler, without which UCX aborts on an error. UCX calls it from within our
 * own calls on the worker, so the peer's lock is already held.
 */
static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	struct ucx_peer *peer = arg;

	ASSUME_LOCKED(&peer->entry.lock);
	fail(peer, status);
}

/*
 * Receives the peer's answer to identify(). UCX calls this from within our own calls on the worker,
 * so the peer's lock is already held.
 */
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

/*
 * Do the worker's pending work and arm it, so that its descriptor becomes readable when there is
 * more.
 */
static void progress_and_arm(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	for (int round = 0; round < ARM_ATTEMPTS; round++)
		if (peer->failure || (!ucp_worker_progress(peer->worker) &&
				      ucp_worker_arm(peer->worker) != UCS_ERR_BUSY))
			return;
	ucp_worker_signal(peer->worker); /* still busy: let the event thread continue */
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

/*
 * With shared memory there is no connection that breaks when the peer dies, so watch its process
 * through a pidfd. If that is not possible, the peer is dropped only after its idle time.
 */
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
	/*
	 * Our worker must answer identity checks too. It may have been given a dead peer's TCP
	 * port, and an endpoint that was meant for that peer then leads to our worker.
	 */
	if (status == UCS_OK)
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
	ret = ucx_unpack_key(peer->ep, &ucx->base.config->ucx_transports, token, &region->rkey,
			     &region->segment, err);
	if (ret) {
		/*
		 * If the peer's very first rkey cannot be unpacked, the client has most likely
		 * exited.
		 */
		if (!peer->regions)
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

/* Check that the endpoint leads to the worker that the token names: see ucx_identity.h. */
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
	/*
	 * A put completes as soon as our buffer can be reused. Only a flush shows that the data has
	 * reached the peer.
	 */
	if (status == UCS_OK)
		status = await(peer, ucp_ep_flush_nbx(peer->ep, &defaults), step->deadline);
	return status;
}

/* Reserve the worker for one step. The event thread leaves it alone until release_worker(). */
static void take_worker(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	peer->step_running = true;
	if (peer->wakeup.ready)
		event_thread_mute(&peer->ucx->event_thread, &peer->wakeup, true);
}

/*
 * Hand the worker back to the event thread after a step. The event thread starts watching a worker
 * only here, once the first step has ended. Otherwise it could mark a new peer as failed before
 * that step began. The step would then assume that another transfer had broken the connection, and
 * would reconnect again and again.
 */
static void release_worker(struct ucx_peer *peer) REQUIRES(conn_entry_lock)
{
	struct err ignored; /* if the watch fails, a dead peer is still evicted once it is idle */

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
	/* -ESTALE asks for a retry on a new connection, which is pointless after a time-out. */
	if (peer->failure)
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
	/*
	 * Wait until the worker has been destroyed, as it may touch the bounce buffer until then.
	 */
	while (peer->worker)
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
	/* This wait is short, because the peer's failure has woken the running step. */
	while (peer->step_running)
		pthread_cond_wait(&entry->changed, &entry->lock.mutex);
	event_thread_unwatch(&peer->ucx->event_thread, &peer->wakeup);
	event_thread_unwatch(&peer->ucx->event_thread, &peer->process);
	DL_FOREACH(peer->regions, region) {
		drop_key(region);
		conn_cache_evict(&region->entry);
	}
	/* This destroys the endpoint too, without waiting for the peer. */
	ucp_worker_destroy(peer->worker);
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
