#include "credential_refresh.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/workq.h"

/* Refresh keys this long before they expire, or halfway through their lifetime if that is later. */
#define REFRESH_MARGIN (900 * SEC)

/* The pause between fetches. It doubles with each fetch that yields no usable keys. */
#define BACKOFF_FIRST (200 * MSEC)
#define BACKOFF_MAX (60 * SEC)
#define BACKOFF_MAX_WITH_WAITERS (2 * SEC)

/* A profile file is read again this often, for as long as its keys are being used. */
#define REREAD_AFTER (2 * SEC)

/*
 * When the store refuses a request, the refusal is "uncertain" if the cause may be a real lack of
 * permission rather than bad keys. Such a request waits at most UNCERTAIN_WAIT_MAX for new keys. If
 * that does not help, further uncertain refusals count as a lack of permission for
 * UNCERTAIN_TRUST_TIME, so that they do not each cause a fetch.
 */
#define UNCERTAIN_WAIT_MAX (3 * SEC)
#define UNCERTAIN_TRUST_TIME (30 * SEC)

/* A cap on the lifetime of keys, in seconds, so that it cannot overflow in nanoseconds. */
#define LIFETIME_MAX (366 * INT64_C(86400))

/*
 * How many times one request may ask for other keys. The most are needed when a profile file was
 * read while half written: the request tries the keys from that read, then the previous keys, and
 * then the keys from reading the file again.
 */
enum {
	RENEWALS_MAX = 3
};

LOCK_CLASS(provider_lock);

struct aws_provider {
	const struct aws_source *source;
	struct http_engine *http;
	int64_t fetch_timeout;
	atomic_bool cancelled;
	struct workq *fetcher; /* runs @fetch; NULL if the keys cannot change */
	struct work fetch;
	pthread_t scheduler; /* starts fetches when they are due, and releases waiters */

	/* The lock guards the remaining fields. */
	struct provider_lock lock;
	pthread_cond_t changed; /* wakes the scheduler */
	struct aws_keys *keys GUARDED_BY(provider_lock);
	/*
	 * For a profile file, the last keys that the store accepted. They are the fallback if the
	 * file turns out to have been read while it was half written.
	 */
	struct aws_keys *previous_keys GUARDED_BY(provider_lock);
	/*
	 * A hash of the keys that were last dropped in favour of @previous_keys. It keeps us from
	 * logging the same fallback twice.
	 */
	uint64_t rejected_hash GUARDED_BY(provider_lock);
	struct aws_provider_status status GUARDED_BY(provider_lock);
	struct aws_waiter *waiters GUARDED_BY(provider_lock);
	bool fetching GUARDED_BY(provider_lock);
	/* The numbers of the last fetch to begin and the last to succeed, counted from 1. */
	uint64_t last_begun GUARDED_BY(provider_lock), last_succeeded GUARDED_BY(provider_lock);
	/* When the last fetch ended, and when the next one is due. */
	int64_t fetched_at GUARDED_BY(provider_lock), due GUARDED_BY(provider_lock);
	/* Until this time, an uncertain refusal causes no fetch. */
	int64_t trust_refusals_until GUARDED_BY(provider_lock);

	/*
	 * The number of fetches in a row that failed or gave expired keys. Only the fetching thread
	 * changes it, under the lock, so that thread may also read it without the lock.
	 */
	unsigned failed_fetches;
};

static bool is_file(const struct aws_provider *provider)
{
	return provider->source->kind == AWS_FILE;
}

static int64_t time_left(time_t expire_at)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return expire_at > now.tv_sec
		       ? MIN(expire_at - now.tv_sec, LIFETIME_MAX) * SEC - now.tv_nsec
		       : 0;
}

static int64_t backoff(const struct aws_provider *provider) REQUIRES(provider_lock)
{
	return MIN(BACKOFF_FIRST << MIN(provider->failed_fetches, 16), BACKOFF_MAX);
}

/* Set the time of the next fetch. A fetch that gave expired keys counts as a failed one. */
static void schedule_next_fetch(struct aws_provider *provider) REQUIRES(provider_lock)
{
	int64_t left = time_left(provider->status.expire_at), wait;

	if (!left)
		provider->failed_fetches +=
			!*provider->status.trouble.msg && provider->status.expire_at;
	if (provider->failed_fetches)
		wait = left ? MIN(backoff(provider), left / 4) : backoff(provider);
	else
		wait = MAX(left / 2, left - REFRESH_MARGIN);
	provider->fetched_at = clock_now();
	provider->due = provider->status.expire_at ? provider->fetched_at + MAX(wait, BACKOFF_FIRST)
						   : FOREVER;
}

/* Make freshly fetched @keys the current ones. Takes ownership of the caller's reference. */
static void adopt_keys(struct aws_provider *provider, struct aws_keys *keys) REQUIRES(provider_lock)
{
	struct aws_keys *old = provider->keys;

	if (*provider->status.trouble.msg)
		log_info("there are keys from %s again", provider->source->name);
	provider->status = (struct aws_provider_status){ .expire_at = keys->expire_at };
	provider->last_succeeded = provider->last_begun;
	if (!keys->expire_at || time_left(keys->expire_at))
		provider->failed_fetches = 0;
	if (aws_keys_equal(keys, old)) {
		aws_keys_put(keys);
		return;
	}
	log_debug("new keys from %s", provider->source->name);
	provider->keys = keys;
	if (is_file(provider) && old->accepted) {
		aws_keys_put(provider->previous_keys);
		provider->previous_keys = old;
	} else {
		aws_keys_put(old);
	}
}

static void record_failure(struct aws_provider *provider, const struct err *err)
	REQUIRES(provider_lock)
{
	if (!*provider->status.trouble.msg && !provider->cancelled)
		log_warn("keeping the old keys, and trying again: %s", err->msg);
	provider->status.trouble = *err;
	provider->failed_fetches++;
}

/*
 * A source that keeps failing may just be slow, so double the time-out after each failed fetch, up
 * to four times its normal length.
 */
static void run_fetch(struct work *work)
{
	struct aws_provider *provider = container_of(work, struct aws_provider, fetch);
	struct err err = { "" };
	struct aws_fetch fetch = { provider->http, clock_now(), &provider->cancelled, &err };
	struct aws_keys *keys = NULL;

	fetch.deadline += provider->fetch_timeout << MIN(provider->failed_fetches, 2);
	aws_fetch(&fetch, provider->source, &keys);

	DEFER_LOGS();
	LOCK_GUARD(&provider->lock);
	if (keys)
		adopt_keys(provider, keys);
	else
		record_failure(provider, &err);
	schedule_next_fetch(provider);
	provider->fetching = false;
	pthread_cond_signal(&provider->changed);
}

/* Start a fetch if one is due. Return: when to check again, unless something changes first. */
static int64_t fetch_if_due(struct aws_provider *provider, int64_t now) REQUIRES(provider_lock)
{
	int64_t due = provider->due, pause = MIN(backoff(provider), BACKOFF_MAX_WITH_WAITERS);

	if (provider->fetching)
		return FOREVER;
	if (provider->waiters)
		due = MIN(due,
			  provider->fetched_at +
				  (is_file(provider) && !provider->failed_fetches ? 0 : pause));
	if (due > now)
		return due;
	provider->fetching = true;
	provider->last_begun++;
	workq_add(provider->fetcher, &provider->fetch);
	return FOREVER;
}

/*
 * Called when a waiter is released without new keys. If its refusal was uncertain, the cause was
 * probably a real lack of permission, so for a while such refusals start no fetch. That pause is
 * skipped when the source is a readable profile file, because reading it again costs almost
 * nothing.
 */
static void record_no_renewal(struct aws_provider *provider, const struct aws_waiter *waiter)
	REQUIRES(provider_lock)
{
	if (!waiter->certain && (!is_file(provider) || provider->failed_fetches))
		provider->trust_refusals_until = clock_now() + UNCERTAIN_TRUST_TIME;
}

/*
 * Remove and return a waiter that is done: it has new keys, its deadline has passed, the provider
 * is cancelled, or a fetch since its refusal gave the same keys again. If there is none, return
 * NULL and lower *@wake to the earliest deadline.
 */
static struct aws_waiter *take_finished_waiter(struct aws_provider *provider, int64_t now,
					       int64_t *wake) REQUIRES(provider_lock)
{
	struct aws_waiter *waiter;

	DL_FOREACH(provider->waiters, waiter) {
		waiter->renewed = waiter->refused != provider->keys;
		if (waiter->renewed || provider->cancelled || now >= waiter->deadline ||
		    (provider->last_succeeded >= waiter->fetch && !provider->failed_fetches))
			break;
		*wake = MIN(*wake, waiter->deadline);
	}
	if (!waiter)
		return NULL;
	DL_DELETE(provider->waiters, waiter);
	if (!waiter->renewed)
		record_no_renewal(provider, waiter);
	return waiter;
}

static void *run_scheduler(void *arg)
{
	struct aws_provider *provider = arg;

	LOCK(&provider->lock);
	while (provider->waiters || !provider->cancelled) {
		int64_t now = clock_now(), wake = FOREVER;
		struct aws_waiter *waiter = take_finished_waiter(provider, now, &wake);

		if (waiter) {
			UNLOCK(&provider->lock);
			waiter->ready(waiter, waiter->renewed);
			LOCK(&provider->lock);
		} else {
			int64_t due = fetch_if_due(provider, now);

			cond_wait_until(&provider->changed, &provider->lock.mutex, MIN(wake, due));
		}
	}
	UNLOCK(&provider->lock);
	return NULL;
}

static int start_threads(struct aws_provider *provider, struct err *err)
{
	int ret = workq_create("keys-fetch", 1, &provider->fetcher);

	if (!ret)
		ret = thread_start(&provider->scheduler, "keys", run_scheduler, provider);
	if (!ret)
		return 0;
	if (provider->fetcher)
		workq_destroy(provider->fetcher);
	provider->fetcher = NULL;
	return err_set(err, ret, "cannot start a thread to renew keys: %s", strerror(-ret));
}

int aws_provider_create(const struct aws_source *source, struct http_engine *http,
			int64_t fetch_timeout, struct aws_provider **out, struct err *err)
{
	struct aws_provider *provider = calloc(1, sizeof(*provider));
	int ret;

	if (!provider)
		return err_nomem(err);
	provider->source = source;
	provider->http = http;
	provider->fetch_timeout = fetch_timeout;
	provider->fetch.run = run_fetch;
	nosleep_mutex_init(&provider->lock.mutex);
	pthread_cond_init(&provider->changed, NULL);
	ASSUME_LOCKED(&provider->lock);
	ret = aws_fetch(
		&(struct aws_fetch){ http, clock_now() + fetch_timeout, &provider->cancelled, err },
		source, &provider->keys);
	if (provider->keys && source->kind != AWS_ENVIRONMENT) {
		provider->status.expire_at = provider->keys->expire_at;
		schedule_next_fetch(provider);
		ret = start_threads(provider, err);
	}
	if (ret)
		aws_provider_destroy(provider);
	else
		*out = provider;
	return ret;
}

void aws_provider_cancel(struct aws_provider *provider)
{
	LOCK_GUARD(&provider->lock);

	provider->cancelled = true;
	pthread_cond_signal(&provider->changed);
}

void aws_provider_destroy(struct aws_provider *provider)
{
	aws_provider_cancel(provider);
	if (provider->fetcher) {
		pthread_join(provider->scheduler, NULL);
		workq_destroy(provider->fetcher);
	}
	ASSUME_LOCKED(&provider->lock);
	aws_keys_put(provider->previous_keys);
	aws_keys_put(provider->keys);
	pthread_cond_destroy(&provider->changed);
	pthread_mutex_destroy(&provider->lock.mutex);
	free(provider);
}

struct aws_keys *aws_provider_keys(struct aws_provider *provider)
{
	LOCK_GUARD(&provider->lock);

	if (is_file(provider) && provider->due == FOREVER) {
		provider->due = provider->fetched_at + REREAD_AFTER;
		pthread_cond_signal(&provider->changed);
	}
	return aws_keys_get(provider->keys);
}

static void revert_to_previous_keys(struct aws_provider *provider) REQUIRES(provider_lock)
{
	uint64_t hash = hash_bytes(provider->keys->text, provider->keys->size);

	if (hash != provider->rejected_hash)
		log_warn("a request with the new keys from %s was refused; trying the former ones",
			 provider->source->name);
	provider->rejected_hash = hash;
	aws_keys_put(provider->keys);
	provider->keys = provider->previous_keys;
	provider->previous_keys = NULL;
	pthread_cond_signal(&provider->changed);
}

/* Return: true if @waiter was queued. Otherwise @waiter->renewed already has its answer. */
static bool add_waiter(struct aws_provider *provider, struct aws_waiter *waiter)
{
	int64_t now = clock_now();
	DEFER_LOGS();
	LOCK_GUARD(&provider->lock);

	waiter->renewed = false;
	if (!provider->fetcher || provider->cancelled || waiter->renewals++ >= RENEWALS_MAX)
		return false;
	if (waiter->refused == provider->keys && provider->previous_keys &&
	    !provider->keys->accepted)
		revert_to_previous_keys(provider);
	waiter->renewed = waiter->refused != provider->keys;
	if (waiter->renewed || (!waiter->certain && now < provider->trust_refusals_until))
		return false;
	if (waiter->fetch && !is_file(provider)) {
		record_no_renewal(provider, waiter);
		return false;
	}
	if (!waiter->certain)
		waiter->deadline = MIN(waiter->deadline, now + UNCERTAIN_WAIT_MAX);
	waiter->fetch = provider->last_begun + 1;
	DL_APPEND(provider->waiters, waiter);
	pthread_cond_signal(&provider->changed);
	return true;
}

void aws_provider_renew(struct aws_provider *provider, struct aws_waiter *waiter)
{
	if (!add_waiter(provider, waiter))
		waiter->ready(waiter, waiter->renewed);
}

struct aws_provider_status aws_provider_status(struct aws_provider *provider)
{
	LOCK_GUARD(&provider->lock);

	return provider->status;
}
