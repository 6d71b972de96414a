/*
 * credential_refresh.h: a credentials provider. It holds the current keys of a source, and
 * refreshes them before they expire and whenever the store refuses them.
 *
 * Keys that cannot change need no thread. For any others, one thread fetches keys and a second
 * enforces deadlines, so that a slow source cannot hold a waiter past its deadline. If the keys
 * have no expiry, both threads sleep for as long as the keys are not used.
 *
 * Ownership: the source and the HTTP engine are borrowed. The caller allocates and owns each
 * waiter.
 * Threading: any thread. Only create and destroy sleep. No callback runs under the provider's lock.
 */
#pragma once

#include "aws/keys/rejection.h"
#include "fetch.h"

struct aws_provider;

/*
 * A request that the store has refused, and that waits for other keys. Zero it once, and use the
 * same waiter for all the attempts of the request.
 */
struct aws_waiter {
	/* Called on a provider thread or from aws_provider_renew(). It must not sleep. */
	void (*ready)(struct aws_waiter *waiter, bool renewed);
	const struct aws_keys *refused; /* the refused keys; the caller holds the reference */
	bool certain;			/* the keys are surely at fault, rather than permissions */
	int64_t deadline;

	/* Private to the provider. */
	unsigned renewals;
	uint64_t fetch; /* the number of the first fetch to begin after the refusal, or 0 */
	bool renewed;
	struct aws_waiter *prev, *next;
};

/* Create a provider and fetch its first keys. Fails if none arrive within @fetch_timeout. */
int aws_provider_create(const struct aws_source *source, struct http_engine *http,
			int64_t fetch_timeout, struct aws_provider **out, struct err *err);

/* Stop fetching, and release all waiters. Later waiters are released at once. */
void aws_provider_cancel(struct aws_provider *provider);

/* Cancel the HTTP engine first, or this waits for any fetch that is in progress. */
void aws_provider_destroy(struct aws_provider *provider);

/*
 * Return: a reference to the current keys, or NULL if the source is AWS_ANONYMOUS. The caller sets
 * their @accepted flag once the store has accepted them.
 */
struct aws_keys *aws_provider_keys(struct aws_provider *provider);

/*
 * Ask for keys other than @waiter->refused. @waiter->ready() is called exactly once, no later than
 * the deadline, and is told whether there are such keys now.
 */
void aws_provider_renew(struct aws_provider *provider, struct aws_waiter *waiter);

struct aws_provider_status {
	time_t expire_at;   /* 0 if the keys never expire */
	struct err trouble; /* why the last fetch failed, or empty */
};

struct aws_provider_status aws_provider_status(struct aws_provider *provider);
