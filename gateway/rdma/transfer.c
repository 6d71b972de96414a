#include "rdma/transfer.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

#define STEP_TIMEOUT (10 * SEC)
/*
 * The size of a step that copies from a mapped window. It is small enough that the bytes are still
 * in the CPU's cache when they are written out.
 */
#define MAPPED_STEP (256 * KIB)
#define DECLINE_LOG_INTERVAL (10 * SEC)

/*
 * A token with a stale remote key (rkey) breaks its connection, and every other transfer on that
 * connection must then retry. A mount may have many such tokens in flight, so a step may need many
 * retries.
 */
#define RETRIES_MAX 16

#define HUNG_UP "the client has hung up"

static bool has_hung_up(const struct transfer *transfer)
{
	return net_has_hung_up(transfer->socket);
}

static int check_client(struct transfer *transfer)
{
	if (has_hung_up(transfer))
		return s3_error_set(transfer->error, S3_ERR_INCOMPLETE_BODY, HUNG_UP);
	return 0;
}

static bool may_retry(struct transfer *transfer, int errnum)
{
	return errnum == -ESTALE && transfer->retries++ < RETRIES_MAX;
}

static int attach(struct transfer *transfer, struct remote_window **out, struct err *err)
{
	struct initiator *initiator = transfer->initiator;
	int64_t deadline = clock_now() + STEP_TIMEOUT;
	union net_addr client;
	socklen_t len = sizeof(client);
	int ret;

	do {
		if (has_hung_up(transfer) || getpeername(transfer->socket, &client.sa, &len))
			return err_set(err, -ENOTCONN, HUNG_UP);
		ret = initiator->ops->attach(initiator, transfer->token, &client, deadline, out,
					     err);
	} while (may_retry(transfer, ret));
	return ret;
}

/*
 * The warning is rate-limited, because a client whose token is declined usually sends many more.
 * -ENETDOWN gets no warning, because the fabric has already logged that the port is down.
 */
static void log_decline(struct transfer *transfer, int errnum, const char *why)
{
	struct fabrics *fabrics = transfer->fabrics;
	_Atomic int64_t *next_log =
		errnum == -EPERM ? &fabrics->next_forbidden_log : &fabrics->next_unusable_log;

	if (errnum != -ENETDOWN && clock_rate_limit(next_log, DECLINE_LOG_INTERVAL))
		log_warn("declining a token for %s: %s", transfer->initiator->ops->name, why);
}

int transfer_begin(struct transfer *transfer, struct fabrics *fabrics, const struct field *token,
		   int socket, struct s3_error *error)
{
	struct err why;
	int ret;

	*transfer = (struct transfer){
		.fabrics = fabrics,
		.initiator = fabrics_find(fabrics, token->name),
		.token = token->value,
		.socket = socket,
		.error = error,
	};
	if (!transfer->initiator) {
		transfer->outcome = TOKEN_DECLINED;
		return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED,
				    "this gateway has no fabric for %s", token->name);
	}
	ret = attach(transfer, &transfer->window, &why);
	if (!ret)
		return 0;
	if (has_hung_up(transfer))
		return check_client(transfer);
	transfer->outcome = ret == -EINVAL ? TOKEN_MALFORMED : TOKEN_DECLINED;
	if (ret == -EINVAL)
		return s3_error_set(error, S3_ERR_INVALID_TOKEN, "%s: %s", token->name, why.msg);
	log_decline(transfer, ret, why.msg);
	return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED, "%s: %s", token->name, why.msg);
}

void transfer_end(struct transfer *transfer)
{
	if (transfer->window)
		transfer->initiator->ops->detach(transfer->window);
	transfer->window = NULL;
}

static int fail(struct transfer *transfer, const struct err *why)
{
	transfer->may_still_land = true;
	return s3_error_set(transfer->error, S3_ERR_TRANSFER_FAILED, "%s: %s",
			    transfer->initiator->ops->name, why->msg);
}

/*
 * Replace the window with one on a new connection. The caller must hold a bounce buffer. From now
 * on, that buffer counts against the new connection's quota instead of the old connection's.
 */
static int reattach(struct transfer *transfer)
{
	struct remote_window *fresh;
	struct err why;

	if (attach(transfer, &fresh, &why))
		return check_client(transfer) ?: fail(transfer, &why);
	fair_semaphore_move(&transfer->fabrics->buffers.semaphore, transfer->window->share,
			    fresh->share);
	transfer_end(transfer);
	transfer->window = fresh;
	return 0;
}

static int try_step(struct remote_window *window, struct transfer_step *step, struct err *err)
{
	if (!window->mapped) {
		step->deadline = clock_now() + STEP_TIMEOUT;
		return window->initiator->ops->move(window, step, err);
	}
	if (step->to_peer)
		memcpy(window->mapped + step->offset, step->buffer->data, step->len);
	else
		memcpy(step->buffer->data, window->mapped + step->offset, step->len);
	return 0;
}

static int run_step(struct transfer *transfer, struct transfer_step *step)
{
	int64_t last_start = clock_now() + STEP_TIMEOUT;

	for (transfer->retries = 0;;) {
		int ret = check_client(transfer);
		struct err why;

		if (ret)
			return ret;
		ret = try_step(transfer->window, step, &why);
		if (!ret)
			return 0;
		if (!may_retry(transfer, ret) || clock_now() > last_start)
			return fail(transfer, &why);
		ret = reattach(transfer);
		if (ret)
			return ret;
	}
}

/*
 * Move @len bytes: to the peer if @fill is set, and otherwise from it. The bounce buffer is given
 * back after every step, so that a large transfer does not starve the others.
 */
static int run_steps(struct transfer *transfer, uint64_t len, transfer_fill_fn fill,
		     transfer_drain_fn drain, void *ctx)
{
	const struct remote_window *first = transfer->window;
	size_t step_max = first->mapped ? MAPPED_STEP : MIN(first->step_max, BOUNCE_BUFFER_SIZE);
	struct bounce_pool *buffers = &transfer->fabrics->buffers;
	struct transfer_step step = { .to_peer = fill };
	int ret = 0;

	/*
	 * Move this thread to the NIC's NUMA node, and leave it there: the thread serves one HTTP
	 * connection, whose later requests are likely to use RDMA too.
	 */
	if (!first->mapped)
		numa_place_thread(&transfer->fabrics->home, pthread_self());
	for (; step.offset < len && !ret; step.offset += step.len) {
		struct bounce_buffer *buffer = bounce_buffer_take(buffers, transfer->window->share,
								  clock_now() + 2 * STEP_TIMEOUT);

		if (!buffer)
			return s3_error_set(transfer->error, S3_ERR_SLOW_DOWN,
					    "all transfer buffers are in use");
		step.buffer = buffer;
		step.len = MIN(len - step.offset, step_max);
		if (fill)
			ret = fill(ctx, buffer->data, step.len);
		if (!ret)
			ret = run_step(transfer, &step);
		/* A client that has hung up may have reused the memory while we read it. */
		if (!ret && drain)
			ret = check_client(transfer) ?: drain(ctx, buffer->data, step.len);
		bounce_buffer_return(buffers, transfer->window->share, buffer);
	}
	return ret;
}

static int record_outcome(struct transfer *transfer, int result)
{
	transfer->outcome = result ? TOKEN_FAILED : TOKEN_MOVED;
	return result;
}

int transfer_write(struct transfer *transfer, uint64_t len, transfer_fill_fn fill, void *ctx)
{
	int ret;

	if (transfer->window->mapped)
		ret = check_client(transfer) ?: fill(ctx, transfer->window->mapped, len);
	else
		ret = run_steps(transfer, len, fill, NULL, ctx);
	transfer->written = ret ? 0 : len;
	return record_outcome(transfer, ret);
}

int transfer_read(struct transfer *transfer, transfer_drain_fn drain, void *ctx)
{
	return record_outcome(transfer,
			      run_steps(transfer, transfer->window->len, NULL, drain, ctx));
}
