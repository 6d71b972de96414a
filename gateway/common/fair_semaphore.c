#include "common/fair_semaphore.h"

#include "base/hash.h"
#include "base/thread.h"

struct fair_semaphore_waiter {
	struct fair_share *share;
	bool admitted;
	pthread_cond_t wakeup;
	struct fair_semaphore_waiter *prev, *next;
};

void fair_semaphore_init(struct fair_semaphore *sem, unsigned capacity, unsigned share_max)
{
	*sem = (struct fair_semaphore){ .capacity = capacity, .share_max = share_max };
	pthread_mutex_init(&sem->lock.mutex, NULL);
}

void fair_semaphore_fini(struct fair_semaphore *sem)
{
	pthread_mutex_destroy(&sem->lock.mutex);
}

unsigned fair_semaphore_in_use(struct fair_semaphore *sem)
{
	LOCK_GUARD(&sem->lock);

	return sem->in_use;
}

static bool try_acquire(struct fair_semaphore *sem, struct fair_share *share)
	REQUIRES(fair_semaphore_lock)
{
	if (sem->in_use == sem->capacity || (share && share->held >= sem->share_max))
		return false;
	sem->in_use++;
	if (share)
		share->held++;
	return true;
}

/*
 * Hand free slots directly to the waiters. If they were only woken, a thread that has just released
 * a slot could take it again ahead of them.
 */
static void admit_waiters(struct fair_semaphore *sem) REQUIRES(fair_semaphore_lock)
{
	struct fair_semaphore_waiter *waiter, *following;

	DL_FOREACH_SAFE(sem->waiters, waiter, following) {
		if (sem->in_use == sem->capacity)
			break;
		waiter->admitted = try_acquire(sem, waiter->share);
		if (waiter->admitted) {
			DL_DELETE(sem->waiters, waiter);
			pthread_cond_signal(&waiter->wakeup);
		}
	}
}

bool fair_semaphore_acquire(struct fair_semaphore *sem, struct fair_share *share, int64_t deadline)
{
	struct fair_semaphore_waiter waiter = { .share = share,
						.wakeup = PTHREAD_COND_INITIALIZER };
	LOCK_GUARD(&sem->lock);

	if (try_acquire(sem, share))
		return true;
	DL_APPEND(sem->waiters, &waiter);
	while (!waiter.admitted && !cond_wait_until(&waiter.wakeup, &sem->lock.mutex, deadline))
		;
	if (!waiter.admitted)
		DL_DELETE(sem->waiters, &waiter);
	pthread_cond_destroy(&waiter.wakeup);
	return waiter.admitted;
}

void fair_semaphore_release(struct fair_semaphore *sem, struct fair_share *share)
{
	LOCK_GUARD(&sem->lock);

	sem->in_use--;
	if (share)
		share->held--;
	admit_waiters(sem);
}

void fair_semaphore_move(struct fair_semaphore *sem, struct fair_share *from, struct fair_share *to)
{
	LOCK_GUARD(&sem->lock);

	from->held--;
	to->held++;
	admit_waiters(sem);
}
