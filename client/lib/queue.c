#include "queue.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"

enum {
	CHECK_PERIOD_MS = 100,
	ERRNO_MAX = 4095,

	/*
	 * The gateway may be unable to reach this program's memory although it reaches the mount's,
	 * so the program has a backoff of its own.
	 */
	TOKEN_FAILURES_MAX = 3,
	TOKEN_PAUSE_MIN_MS = 2000,
	TOKEN_PAUSE_MAX_MS = 128000,
};

struct mount_queue {
	uint64_t mount;
	unsigned owner; /* in any other process_generation(), @shared is not mapped */
	struct segment_name name;
	struct direct_queue *shared;

	unsigned free_count GUARDED_BY(library_lock);
	uint16_t free_slots[DIRECT_QUEUE_SLOTS] GUARDED_BY(library_lock);

	unsigned token_failures GUARDED_BY(library_lock); /* in a row */
	int64_t token_pause GUARDED_BY(library_lock);
	int64_t tokens_resume_at GUARDED_BY(library_lock);

	struct mount_queue *next GUARDED_BY(library_lock);
};

static struct mount_queue *queues GUARDED_BY(library_lock);

static size_t shared_size(void)
{
	return align_up(sizeof(struct direct_queue), getpagesize());
}

static bool is_inherited(const struct mount_queue *queue)
{
	return queue->owner != process_generation();
}

static bool is_detached(const struct mount_queue *queue)
{
	return segment_count_mappings(&queue->name) == 1;
}

/* Nothing tells us of an unmount, so free the queues that no read and no daemon is using. */
static void free_unused_locked(void) REQUIRES(library_lock)
{
	for (struct mount_queue **link = &queues, *queue; (queue = *link);) {
		if (queue->free_count < DIRECT_QUEUE_SLOTS ||
		    !(is_inherited(queue) || is_detached(queue))) {
			link = &queue->next;
			continue;
		}
		*link = queue->next;
		if (!is_inherited(queue))
			munmap(queue->shared, shared_size());
		free(queue);
	}
}

static struct mount_queue *create_locked(uint64_t mount) REQUIRES(library_lock)
{
	struct mount_queue *queue = calloc(1, sizeof(*queue));
	void *shared = mmap(NULL, shared_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (!queue || shared == MAP_FAILED || segment_create(shared, shared_size(), &queue->name) ||
	    /* A child's mapping would be taken for the daemon's. */
	    madvise(shared, shared_size(), MADV_DONTFORK)) {
		if (shared != MAP_FAILED)
			munmap(shared, shared_size());
		free(queue);
		return NULL;
	}
	queue->mount = mount;
	queue->owner = process_generation();
	queue->shared = shared;
	for (; queue->free_count < DIRECT_QUEUE_SLOTS; queue->free_count++)
		queue->free_slots[queue->free_count] = DIRECT_QUEUE_SLOTS - 1 - queue->free_count;
	queue->next = queues;
	queues = queue;
	return queue;
}

static struct mount_queue *find_or_create_locked(uint64_t mount) REQUIRES(library_lock)
{
	for (struct mount_queue *queue = queues; queue; queue = queue->next)
		if (queue->mount == mount && !is_inherited(queue))
			return queue;
	free_unused_locked();
	return create_locked(mount);
}

int queue_take_slot(struct direct_read_args *args, struct queue_slot *out)
{
	int64_t now = process_clock_ms();
	LOCK_GUARD(&process_lock);
	struct mount_queue *queue = find_or_create_locked(args->mount);

	if (!queue)
		return -ENOMEM;
	if (!queue->free_count)
		return -EAGAIN;
	*out = (struct queue_slot){ queue, queue->free_slots[--queue->free_count],
				    now + CHECK_PERIOD_MS };
	queue->shared->slots[out->index] = DIRECT_PENDING;
	args->queue = queue->name;
	args->slot = out->index;
	args->by_token &= now >= queue->tokens_resume_at;
	return 0;
}

void queue_release_slot(struct queue_slot *slot)
{
	LOCK_GUARD(&process_lock);

	slot->queue->free_slots[slot->queue->free_count++] = slot->index;
}

/* Any value that the daemon never writes counts as pending. */
static int read_slot(const struct queue_slot *slot)
{
	int32_t status = slot->queue->shared->slots[slot->index];

	if (status == DIRECT_DONE || status == DIRECT_EXPOSED ||
	    (status < 0 && status >= -ERRNO_MAX))
		return status;
	return DIRECT_PENDING;
}

/* The daemon keeps the queue attached until it has written the outcome of every read. */
int queue_status(struct queue_slot *slot)
{
	int status = is_inherited(slot->queue) ? QUEUE_LOST : read_slot(slot);

	if (status != DIRECT_PENDING || process_clock_ms() < slot->check_at)
		return status;
	slot->check_at = process_clock_ms() + CHECK_PERIOD_MS;
	if (!is_detached(slot->queue))
		return DIRECT_PENDING;
	status = read_slot(slot);
	return status == DIRECT_PENDING ? QUEUE_LOST : status;
}

void queue_cancel(struct queue_slot *slot)
{
	int32_t pending = DIRECT_PENDING;

	if (!is_inherited(slot->queue))
		atomic_compare_exchange_strong(&slot->queue->shared->slots[slot->index], &pending,
					       DIRECT_CANCELLED);
}

void queue_note_token(struct queue_slot *slot, bool worked)
{
	struct mount_queue *queue = slot->queue;
	int64_t now = process_clock_ms();
	LOCK_GUARD(&process_lock);

	if (worked) {
		queue->token_failures = 0;
		queue->token_pause = 0;
	} else if (++queue->token_failures >= TOKEN_FAILURES_MAX &&
		   now >= queue->tokens_resume_at) {
		queue->token_pause =
			MIN(MAX(2 * queue->token_pause, TOKEN_PAUSE_MIN_MS), TOKEN_PAUSE_MAX_MS);
		queue->tokens_resume_at = now + queue->token_pause;
	}
}

uint32_t queue_completions(const struct queue_slot *slot)
{
	return is_inherited(slot->queue) ? 0 : slot->queue->shared->completions;
}

void queue_wait(const struct queue_slot *slot, uint32_t seen, uint32_t wake_bits, int64_t deadline)
{
	int64_t until = MIN(deadline, slot->check_at);
	/* SYS_futex takes this layout, whatever size time_t has in a 32-bit program. */
	struct {
		long seconds, nanoseconds;
	} time = { until / 1000, until % 1000 * 1000000 };

	syscall(SYS_futex, &slot->queue->shared->completions, FUTEX_WAIT_BITSET, seen, &time, NULL,
		wake_bits);
}

void queue_forget_all(void)
{
	ASSUME_LOCKED(&process_lock);
	queues = NULL;
}
