/*
 * protocol.h: when one lease may be taken, relied on and deleted.
 *
 * A holder counts from when it *sent* its last write, and a waiter from when it first *saw* that
 * write. So the holder's term always ends first. Measured in terms from then:
 *
 *	1/4	the holder renews the lease
 *	3/4	it stops relying on it, which leaves its requests time to arrive
 *	1	a waiter may take over
 *
 * A holder that is late may still renew. If that write finds its previous one in place, nobody has
 * held the lease in between. But MinIO accepts If-Match when there is no object, as after a
 * successor has come and gone. So a successor neither uses nor deletes the lease for 1/8 of a term,
 * and a late renewal counts only if it ends within that time of a HEAD that showed the lease.
 *
 * Times are by clock_boot(), so a node that was suspended knows that its term is over.
 *
 * Threading: one thread at a time for each lease.
 * Blocking:  all but the last two functions wait for the store. They explain a failure in @err.
 */
#pragma once

#include "object.h"

struct lease_state {
	struct lease_owner *owner;
	char key[LEASE_KEY_SIZE];

	struct lease_object object; /* the version that we last wrote or saw */
	int64_t since;		    /* when we sent it, or first saw it */
	int64_t looked_at;	    /* when we last saw it */
	bool looks_abandoned;	    /* it was older than its term when we began to watch */

	int64_t takeover_pause; /* how long to pause once a takeover has succeeded */
	int64_t usable_at;	/* the end of that pause */
	bool unconfirmed;	/* a write may have taken effect without our hearing of it */
};

/*
 * Make one attempt. Return: 0 if the lease is ours, though only from @usable_at; -EWOULDBLOCK if it
 * is another node's; -EINPROGRESS for the same, if that node seems to have died; or an error.
 */
int lease_state_take(struct lease_state *state, struct err *err);

/* The same, for an object that is only to be removed. Return: -ESTALE if it has gone already. */
int lease_state_take_litter(struct lease_state *state, struct err *err);

/* Return: 0; -ESTALE if another node may have held the lease since our last write; or an error. */
int lease_state_renew(struct lease_state *state, struct err *err);

/* Delete the object, unless it may be a successor's. Whatever the result, the lease is not ours. */
int lease_state_give_back(struct lease_state *state, struct err *err);

static inline int64_t lease_state_renew_at(const struct lease_state *state)
{
	return state->since + state->owner->term / 4;
}

static inline int64_t lease_state_safe_until(const struct lease_state *state)
{
	return state->since + state->owner->term * 3 / 4;
}
