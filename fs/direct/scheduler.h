/*
 * scheduler.h: keeps one program's direct reads from crowding out everybody else's requests.
 *
 * A program can ask for thousands of reads at once. Only so many of a program's reads run, and only
 * so many of a user's. The rest wait here, where they take no place in the queues of the S3 client.
 * A program's reads run in order, and a user's programs take turns.
 *
 * Ownership: a ticket is the caller's memory, from scheduler_admit() to scheduler_leave().
 * Threading: any thread.
 * Blocking:  only scheduler_fini() sleeps.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/lock.h"
#include "base/workq.h"

#define USER_READS_MAX 16384 /* running or waiting */

LOCK_CLASS(scheduler_lock);

struct direct_scheduler {
	struct workq *workers;
	unsigned per_program, per_user; /* how many reads may run */

	struct scheduler_lock lock;
	struct read_account *accounts GUARDED_BY(scheduler_lock); /* of those who have tickets */
	pthread_cond_t emptied;
};

struct read_ticket {
	struct work
		work; /* the caller sets .run, which a worker calls when the read's turn comes */

	/* Private. */
	struct read_account *program, *user;
	bool running;
	struct read_ticket *prev, *next;
};

void scheduler_init(struct direct_scheduler *scheduler, struct workq *workers, unsigned per_program,
		    unsigned per_user);
void scheduler_fini(struct direct_scheduler *scheduler); /* waits for every ticket to leave */

/*
 * Count @ticket against its user's limit. @program is any number that tells the user's programs
 * apart. Return: 0, -EAGAIN or -ENOMEM.
 */
int scheduler_admit(struct direct_scheduler *scheduler, uid_t uid, uint64_t program,
		    struct read_ticket *ticket);

/* Let an admitted ticket run, now or when its turn comes. */
void scheduler_submit(struct direct_scheduler *scheduler, struct read_ticket *ticket);

/* The ticket must have been run, or else never have been submitted. */
void scheduler_leave(struct direct_scheduler *scheduler, struct read_ticket *ticket);
