/*
 * credential_refresh.h: the current keys of a source, renewed before they expire and when they are
 * refused.
 *
 * Keys that cannot change cost no thread. Otherwise one thread fetches, and another keeps the
 * time, so that a slow source holds no waiter past its deadline. Keys that do not expire wake
 * neither while they are not used.
 *
 * Ownership: the source and the engine are borrowed. A waiter is the caller's memory.
 * Threading: any thread. Only create and destroy sleep. The lock is held for no callback.
 */
#pragma once

#include "fetch.h"

struct aws_provider;

/* A request that has been refused. It starts zeroed, and serves for all of its attempts. */
struct aws_waiter {
	/* Runs on a thread of the provider or inside aws_provider_renew(), and must not sleep. */
	void (*ready)(struct aws_waiter *waiter, bool renewed);
	const struct aws_keys *refused; /* the caller holds a reference */
	bool certain;			/* the keys are to blame, and no lack of permission */
	int64_t deadline;

	/* Private. */
	unsigned renewals;
	uint64_t fetch; /* the number of the first that began after the refusal, or 0 */
	bool renewed;
	struct aws_waiter *prev, *next;
};

/* Succeeds only with the first keys in hand, for which it waits up to @limit. */
int aws_provider_create(const struct aws_source *source, struct http_engine *http, int64_t limit,
			struct aws_provider **out, struct err *err);

/* Fetch no more, and let all waiters go, present and future. */
void aws_provider_cancel(struct aws_provider *provider);

/* Cancel the engine first, or this waits for a request that is under way. */
void aws_provider_destroy(struct aws_provider *provider);

/* Return: a reference, or NULL if the source is AWS_ANONYMOUS. Set @accepted once they work. */
struct aws_keys *aws_provider_keys(struct aws_provider *provider);

/* Call @waiter->ready() exactly once, by its deadline, to say whether there are other keys. */
void aws_provider_renew(struct aws_provider *provider, struct aws_waiter *waiter);

struct aws_provider_status {
	time_t expire_at;   /* or 0 */
	struct err trouble; /* why the last fetch failed, or empty */
};

struct aws_provider_status aws_provider_status(struct aws_provider *provider);
