/*
 * queue.h: the completion queues, of which a process has one for each mount that it reads from.
 *
 * Ownership: a read holds a slot from before its ioctl until the daemon can no longer write to it.
 * Threading: any thread, but only one at a time may use a slot.
 */
#pragma once

#include "direct/protocol.h"

/* A status besides those of the protocol: the daemon has died, or this is a child of fork(). */
#define QUEUE_LOST (DIRECT_EXPOSED + 1)

struct queue_slot {
	struct mount_queue *queue;
	unsigned index;
	int64_t check_at; /* when to check next that the daemon is alive */
};

/*
 * Take a slot in the queue for @args->mount, and fill in the fields of @args that name it.
 * @args->by_token is cleared while tokens keep failing. Return: 0, -EAGAIN or -ENOMEM.
 */
int queue_take_slot(struct direct_read_args *args, struct queue_slot *out);
void queue_release_slot(struct queue_slot *slot);

/* Return: DIRECT_PENDING, DIRECT_DONE, DIRECT_EXPOSED, QUEUE_LOST, or a negative errno. */
int queue_status(struct queue_slot *slot);

/* Ask the daemon not to begin the slot's read. The slot still has to be waited for. */
void queue_cancel(struct queue_slot *slot);

/* Record whether the slot's read by token has worked. */
void queue_note_token(struct queue_slot *slot, bool worked);

/*
 * To wait without missing a completion, get the count, check the slots, and then wait with that
 * count. queue_wait() returns at the latest at @deadline, or when the slot is due to be checked.
 */
uint32_t queue_completions(const struct queue_slot *slot);
void queue_wait(const struct queue_slot *slot, uint32_t seen, uint32_t wake_bits, int64_t deadline);

/* For a new child of fork(): forget every queue, without locking, reading or freeing anything. */
void queue_forget_all(void);
