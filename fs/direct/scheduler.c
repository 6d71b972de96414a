#include "scheduler.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"

/* The reads of one program, or of one user. */
struct read_account {
	struct account_key {
		uint64_t program;
		uint32_t uid, is_user;
	} key;
	unsigned tickets GUARDED_BY(scheduler_lock);
	unsigned running GUARDED_BY(scheduler_lock);

	/* For a program. It is in its user's @ready list if only the user's limit holds it back. */
	struct read_ticket *waiting GUARDED_BY(scheduler_lock);
	bool is_ready GUARDED_BY(scheduler_lock);
	struct read_account *prev, *next;

	struct read_account *ready GUARDED_BY(scheduler_lock); /* for a user */
	UT_hash_handle hh;
};

void scheduler_init(struct direct_scheduler *scheduler, struct workq *workers, unsigned per_program,
		    unsigned per_user)
{
	*scheduler = (struct direct_scheduler){ .workers = workers,
						.per_program = per_program,
						.per_user = per_user };
	nosleep_mutex_init(&scheduler->lock.mutex);
	pthread_cond_init(&scheduler->emptied, NULL);
}

void scheduler_fini(struct direct_scheduler *scheduler)
{
	LOCK(&scheduler->lock);
	while (scheduler->accounts)
		pthread_cond_wait(&scheduler->emptied, &scheduler->lock.mutex);
	UNLOCK(&scheduler->lock);
	pthread_cond_destroy(&scheduler->emptied);
	pthread_mutex_destroy(&scheduler->lock.mutex);
}

/* Return: the account, with one more ticket; or NULL if out of memory. */
static struct read_account *account_get_locked(struct direct_scheduler *scheduler,
					       struct account_key key) REQUIRES(scheduler_lock)
{
	struct read_account *account;

	HASH_FIND(hh, scheduler->accounts, &key, sizeof(key), account);
	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return NULL;
		account->key = key;
		HASH_ADD(hh, scheduler->accounts, key, sizeof(key), account);
		if (!HASH_ADDED(account->hh)) {
			free(account);
			return NULL;
		}
	}
	account->tickets++;
	return account;
}

static void account_put_locked(struct direct_scheduler *scheduler, struct read_account *account)
	REQUIRES(scheduler_lock)
{
	if (--account->tickets)
		return;
	HASH_DEL(scheduler->accounts, account);
	free(account);
	if (!scheduler->accounts)
		pthread_cond_signal(&scheduler->emptied);
}

int scheduler_admit(struct direct_scheduler *scheduler, uid_t uid, uint64_t program,
		    struct read_ticket *ticket)
{
	LOCK_GUARD(&scheduler->lock);
	int ret = -EAGAIN;

	ticket->running = false;
	ticket->user = account_get_locked(scheduler, (struct account_key){ 0, uid, true });
	if (!ticket->user)
		return -ENOMEM;
	if (ticket->user->tickets <= USER_READS_MAX) {
		ticket->program =
			account_get_locked(scheduler, (struct account_key){ program, uid, false });
		ret = ticket->program ? 0 : -ENOMEM;
	}
	if (ret)
		account_put_locked(scheduler, ticket->user);
	return ret;
}

static void mark_if_ready_locked(struct direct_scheduler *scheduler, struct read_account *user,
				 struct read_account *program) REQUIRES(scheduler_lock)
{
	if (program->is_ready || !program->waiting || program->running == scheduler->per_program)
		return;
	program->is_ready = true;
	DL_APPEND(user->ready, program);
}

/* The state of @changed's program has changed. Run whatever may run now. */
static void dispatch_locked(struct direct_scheduler *scheduler, const struct read_ticket *changed)
	REQUIRES(scheduler_lock)
{
	struct read_account *user = changed->user;

	mark_if_ready_locked(scheduler, user, changed->program);
	while (user->ready && user->running < scheduler->per_user) {
		struct read_account *program = user->ready;
		struct read_ticket *ticket = program->waiting;

		DL_DELETE(user->ready, program);
		program->is_ready = false;
		DL_DELETE(program->waiting, ticket);
		ticket->running = true;
		program->running++;
		user->running++;
		workq_add(scheduler->workers, &ticket->work);
		mark_if_ready_locked(scheduler, user, program);
	}
}

void scheduler_submit(struct direct_scheduler *scheduler, struct read_ticket *ticket)
{
	LOCK_GUARD(&scheduler->lock);

	DL_APPEND(ticket->program->waiting, ticket);
	dispatch_locked(scheduler, ticket);
}

void scheduler_leave(struct direct_scheduler *scheduler, struct read_ticket *ticket)
{
	LOCK_GUARD(&scheduler->lock);

	ticket->program->running -= ticket->running;
	ticket->user->running -= ticket->running;
	dispatch_locked(scheduler, ticket);
	account_put_locked(scheduler, ticket->program);
	account_put_locked(scheduler, ticket->user);
}
