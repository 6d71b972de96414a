#include "common/fair_semaphore.h"

#include "base/hash.h"
#include "base/thread.h"

struct turnstile_waiter {
	struct share *share;
	bool admitted;
	pthread_cond_t called;
	struct turnstile_waiter *prev, *next;
};

void turnstile_init(struct turnstile *turnstile, unsigned room, unsigned share_max)
{
	*turnstile = (struct turnstile){ .room = room, .share_max = share_max };
	pthread_mutex_init(&turnstile->lock, NULL);
}

void turnstile_fini(struct turnstile *turnstile)
{
	pthread_mutex_destroy(&turnstile->lock);
}

unsigned turnstile_inside(struct turnstile *turnstile)
{
	LOCK_GUARD(&turnstile->lock);

	return turnstile->inside;
}

static bool try_entering_locked(struct turnstile *turnstile, struct share *share)
{
	if (turnstile->inside == turnstile->room || (share && share->held >= turnstile->share_max))
		return false;
	turnstile->inside++;
	if (share)
		share->held++;
	return true;
}

/* Room is handed over, so whoever has just left cannot take it again ahead of the others. */
static void admit_locked(struct turnstile *turnstile)
{
	struct turnstile_waiter *waiter, *following;

	DL_FOREACH_SAFE(turnstile->waiters, waiter, following) {
		if (turnstile->inside == turnstile->room)
			break;
		waiter->admitted = try_entering_locked(turnstile, waiter->share);
		if (waiter->admitted) {
			DL_DELETE(turnstile->waiters, waiter);
			pthread_cond_signal(&waiter->called);
		}
	}
}

bool turnstile_enter(struct turnstile *turnstile, struct share *share, int64_t deadline)
{
	struct turnstile_waiter waiter = { .share = share, .called = PTHREAD_COND_INITIALIZER };
	LOCK_GUARD(&turnstile->lock);

	if (try_entering_locked(turnstile, share))
		return true;
	DL_APPEND(turnstile->waiters, &waiter);
	while (!waiter.admitted && !cond_wait_until(&waiter.called, &turnstile->lock, deadline))
		;
	if (!waiter.admitted)
		DL_DELETE(turnstile->waiters, &waiter);
	pthread_cond_destroy(&waiter.called);
	return waiter.admitted;
}

void turnstile_leave(struct turnstile *turnstile, struct share *share)
{
	LOCK_GUARD(&turnstile->lock);

	turnstile->inside--;
	if (share)
		share->held--;
	admit_locked(turnstile);
}

void turnstile_recharge(struct turnstile *turnstile, struct share *from, struct share *to)
{
	LOCK_GUARD(&turnstile->lock);

	from->held--;
	to->held++;
	admit_locked(turnstile);
}
