#include "server.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "activity/call.h"
#include "base/clock.h"
#include "base/host_limits.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "cache/direct_read.h"
#include "scheduler.h"
#include "segment_cache.h"

/* A program may have one read running for each core, or this many, which a distant store needs. */
#define RUNNING_MIN 32
/* A user may have as many running as this number of programs. */
#define PROGRAMS_PER_USER 4

#define LOG_INTERVAL (600 * SEC)

struct direct_server {
	uint64_t id; /* see struct direct_file_info */
	bool enabled, pins;
	struct segment_cache *segments;
	struct workq *workers; /* they start reads, and copy from the pool */
	struct direct_scheduler scheduler;
	atomic_bool stopping;
	_Atomic int64_t next_quota_log;
	_Atomic uint64_t read_bytes, copied_bytes, fences;
};

struct direct_job {
	struct direct_server *server;
	struct read_ticket ticket;
	struct program_memory *buffer, *queue;
	uint32_t slot, wake_bits;
	struct direct_read read;
	struct fs_call call;
};

static struct direct_queue *queue_of(const struct direct_job *job)
{
	return (struct direct_queue *)job->queue->map.base;
}

/* Leaving the scheduler comes last, as the server may be destroyed from then on. */
static void free_job(struct direct_job *job)
{
	struct direct_server *server = job->server;

	segment_cache_put(server->segments, job->buffer);
	segment_cache_put(server->segments, job->queue);
	scheduler_leave(&server->scheduler, &job->ticket);
	free(job);
}

static void complete(struct direct_read *read, int result)
{
	struct direct_job *job = container_of(read, struct direct_job, read);
	struct direct_server *server = job->server;
	struct direct_queue *queue = queue_of(job);
	int32_t status = result;

	if (!result) {
		server->read_bytes += read->to.len;
		server->copied_bytes += read->copies ? read->to.len : 0;
		status = DIRECT_DONE;
	} else if (result == -EAGAIN) {
		job->buffer->exposed = true;
		server->fences++;
		status = DIRECT_EXPOSED;
	}
	job->call.failed = result;
	job->call.bytes_read = result ? 0 : read->to.len;
	call_end(&job->call);
	queue->slots[job->slot] = status;
	queue->completions++;
	syscall(SYS_futex, &queue->completions, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL,
		job->wake_bits);
	free_job(job);
}

/* A program that has died has left only our own mapping of its queue. */
static bool is_wanted(const struct direct_job *job)
{
	return queue_of(job)->slots[job->slot] != DIRECT_CANCELLED &&
	       !(job->queue->in_our_namespace && segment_count_mappings(&job->queue->name) == 1);
}

static void run_job(struct work *work)
{
	struct direct_job *job = container_of(work, struct direct_job, ticket.work);

	if (!job->server->stopping && is_wanted(job)) {
		direct_read_start(&job->read);
		return;
	}
	direct_read_discard(&job->read);
	complete(&job->read, -ECANCELED);
}

int direct_describe(struct direct_server *server, struct file_handle *handle,
		    struct direct_file_info *out)
{
	struct direct_source source;
	int ret = server->enabled ? direct_source_of(handle, &source) : -ENOTTY;

	if (!ret)
		*out = (struct direct_file_info){ .magic = DIRECT_MAGIC,
						  .mount = server->id,
						  .stamp = source.stamp,
						  .size = source.size,
						  .pins = server->pins };
	return ret;
}

/* Attach the job's segments, and check that what @args names lies inside them. */
static int attach(struct direct_job *job, const struct direct_caller *caller,
		  const struct direct_read_args *args)
{
	struct segment_cache *segments = job->server->segments;
	int ret = segment_cache_get(segments, caller, &args->queue, SEGMENT_QUEUE, &job->queue);
	size_t size;

	if (!ret)
		ret = segment_cache_get(segments, caller, &args->buffer, SEGMENT_BUFFER,
					&job->buffer);
	if (ret == -EDQUOT && clock_rate_limit(&job->server->next_quota_log, LOG_INTERVAL))
		log_warn("user %u has reached direct_mem=, and reads through the kernel instead",
			 caller->uid);
	if (ret)
		return ret;
	size = job->buffer->map.len;
	if (job->queue->map.len < sizeof(struct direct_queue) || args->slot >= DIRECT_QUEUE_SLOTS ||
	    args->buffer_offset > size || args->len > size - args->buffer_offset)
		return -EINVAL;
	job->slot = args->slot;
	job->wake_bits = args->wake_bits;
	job->read = (struct direct_read){
		.offset = args->offset,
		.to = { .block = args->by_token ? job->buffer->block : NULL,
			.addr = job->buffer->map.base + args->buffer_offset,
			.len = args->len },
		.memory = &job->buffer->map,
		.copiers = job->server->workers,
		.done = complete,
	};
	return 0;
}

int direct_accept(struct direct_server *server, const struct direct_caller *caller,
		  struct file_handle *handle, struct direct_read_args *args,
		  struct direct_job **out)
{
	struct direct_job *job;
	int ret;

	if (!server->enabled)
		return -ENOTTY;
	if (args->mount != server->id)
		return -EBUSY;
	job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct direct_job){ .server = server, .ticket.work.run = run_job };
	ret = scheduler_admit(&server->scheduler, caller->uid, args->queue.secret, &job->ticket);
	if (ret) {
		free(job);
		return ret;
	}
	ret = attach(job, caller, args) ?: direct_read_prepare(handle, args->stamp, &job->read);
	if (ret) {
		free_job(job);
		return ret;
	}
	args->len = job->read.to.len;
	args->by_token = job->read.to.block != NULL;
	*out = job;
	return 0;
}

void direct_begin(struct direct_job *job)
{
	call_take(&job->call);
	scheduler_submit(&job->server->scheduler, &job->ticket);
}

void direct_abandon(struct direct_job *job)
{
	direct_read_discard(&job->read);
	free_job(job);
}

void direct_server_totals(struct direct_server *server, struct direct_totals *out)
{
	*out = (struct direct_totals){ .read_bytes = server->read_bytes,
				       .copied_bytes = server->copied_bytes,
				       .buffer_bytes = segment_cache_bytes(server->segments),
				       .fences = server->fences };
}

int direct_server_create(struct fabric *fabric, uint64_t user_limit, struct direct_server **out)
{
	unsigned cores = host_cores(), per_program = MAX(RUNNING_MIN, cores);
	struct direct_server *server = calloc(1, sizeof(*server));
	int ret = server ? workq_create("direct", cores, &server->workers) : -ENOMEM;

	if (ret)
		goto err_free;
	ret = segment_cache_create(fabric, user_limit, &server->segments);
	if (ret)
		goto err_workers;
	random_bytes(&server->id, sizeof(server->id));
	server->enabled = user_limit;
	server->pins = fabric->pins;
	scheduler_init(&server->scheduler, server->workers, per_program,
		       PROGRAMS_PER_USER * per_program);
	*out = server;
	return 0;

err_workers:
	workq_destroy(server->workers);
err_free:
	free(server);
	return ret;
}

void direct_server_destroy(struct direct_server *server)
{
	server->stopping = true;
	scheduler_fini(&server->scheduler);
	workq_destroy(server->workers);
	segment_cache_destroy(server->segments);
	free(server);
}
