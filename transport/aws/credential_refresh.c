#include "credential_refresh.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/workq.h"

#define MARGIN (900 * SEC)	 /* before the expiry, unless half the lifetime is less */
#define PAUSE_FIRST (200 * MSEC) /* between two fetches, doubling while they are in vain */
#define PAUSE_MAX (60 * SEC)
#define PAUSE_AWAITED (2 * SEC)	 /* the longest while somebody waits */
#define REREAD_AFTER (2 * SEC)	 /* for a file whose keys are in use */
#define DOUBT_PATIENCE (3 * SEC) /* for a refusal that may well be honest, */
#define DOUBT_REST (30 * SEC)	 /* and how long the next are believed once one was */
#define LIFETIME_MAX (366 * INT64_C(86400))

enum {
	RENEWALS_MAX =
		3 /* of one request: a file's new keys, the former ones, and the file again */
};

struct aws_provider {
	const struct aws_source *source;
	struct http_engine *http;
	int64_t limit;
	atomic_bool cancelled;
	struct workq *fetcher; /* NULL if the keys cannot change */
	struct work fetch;
	pthread_t keeper;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct aws_keys *keys;
	struct aws_keys *former; /* a file's last good ones: it may have been read half written */
	uint64_t rejected; /* a hash of those that last gave way to them, to say so only once */
	struct aws_provider_status status;
	struct aws_waiter *waiters;
	bool fetching;
	uint64_t begun, succeeded; /* the numbers of the last such fetches */
	unsigned futile;	   /* fetches in a row that gave no live keys */
	int64_t fetched_at, due, believing_until;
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

static int64_t pause_locked(const struct aws_provider *provider)
{
	return MIN(PAUSE_FIRST << MIN(provider->futile, 16), PAUSE_MAX);
}

static void schedule_locked(struct aws_provider *provider)
{
	int64_t left = time_left(provider->status.expire_at), wait;

	if (!left)
		provider->futile += !*provider->status.trouble.msg && provider->status.expire_at;
	if (provider->futile)
		wait = left ? MIN(pause_locked(provider), left / 4) : pause_locked(provider);
	else
		wait = MAX(left / 2, left - MARGIN);
	provider->fetched_at = clock_now();
	provider->due = provider->status.expire_at ? provider->fetched_at + MAX(wait, PAUSE_FIRST)
						   : FOREVER;
}

/* Takes the reference. */
static void adopt_locked(struct aws_provider *provider, struct aws_keys *keys)
{
	struct aws_keys *old = provider->keys;

	if (*provider->status.trouble.msg)
		log_info("there are keys from %s again", provider->source->name);
	provider->status = (struct aws_provider_status){ .expire_at = keys->expire_at };
	provider->succeeded = provider->begun;
	if (!keys->expire_at || time_left(keys->expire_at))
		provider->futile = 0;
	if (aws_keys_equal(keys, old)) {
		aws_keys_put(keys);
		return;
	}
	log_debug("new keys from %s", provider->source->name);
	provider->keys = keys;
	if (is_file(provider) && old->accepted) {
		aws_keys_put(provider->former);
		provider->former = old;
	} else {
		aws_keys_put(old);
	}
}

static void note_failure_locked(struct aws_provider *provider, const struct err *err)
{
	if (!*provider->status.trouble.msg && !provider->cancelled)
		log_warn("keeping the old keys, and trying again: %s", err->msg);
	provider->status.trouble = *err;
	provider->futile++;
}

/* A source that keeps failing may just be slow, so it is given longer. */
static void run_fetch(struct work *work)
{
	struct aws_provider *provider = container_of(work, struct aws_provider, fetch);
	struct err err = { "" };
	struct aws_fetch fetch = { provider->http, clock_now(), &provider->cancelled, &err };
	struct aws_keys *keys = NULL;

	fetch.deadline += provider->limit << MIN(provider->futile, 2); /* only we change that */
	aws_fetch(&fetch, provider->source, &keys);

	DEFER_LOGS();
	LOCK_GUARD(&provider->lock);
	if (keys)
		adopt_locked(provider, keys);
	else
		note_failure_locked(provider, &err);
	schedule_locked(provider);
	provider->fetching = false;
	pthread_cond_signal(&provider->changed);
}

/* Return: when to come back. */
static int64_t fetch_if_due_locked(struct aws_provider *provider, int64_t now)
{
	int64_t due = provider->due, pause = MIN(pause_locked(provider), PAUSE_AWAITED);

	if (provider->fetching)
		return FOREVER;
	if (provider->waiters)
		due = MIN(due, provider->fetched_at +
				       (is_file(provider) && !provider->futile ? 0 : pause));
	if (due > now)
		return due;
	provider->fetching = true;
	provider->begun++;
	workq_add(provider->fetcher, &provider->fetch);
	return FOREVER;
}

/* Reading a sound file again costs next to nothing. Anything else is spared the next doubts. */
static void give_up_locked(struct aws_provider *provider, const struct aws_waiter *waiter)
{
	if (!waiter->certain && (!is_file(provider) || provider->futile))
		provider->believing_until = clock_now() + DOUBT_REST;
}

/* Return: a waiter whose wait is over, now off the list; or NULL, with *@wake brought forward. */
static struct aws_waiter *release_locked(struct aws_provider *provider, int64_t now, int64_t *wake)
{
	struct aws_waiter *waiter;

	DL_FOREACH(provider->waiters, waiter) {
		waiter->renewed = waiter->refused != provider->keys;
		if (waiter->renewed || provider->cancelled || now >= waiter->deadline ||
		    (provider->succeeded >= waiter->fetch && !provider->futile))
			break;
		*wake = MIN(*wake, waiter->deadline);
	}
	if (!waiter)
		return NULL;
	DL_DELETE(provider->waiters, waiter);
	if (!waiter->renewed)
		give_up_locked(provider, waiter);
	return waiter;
}

static void *keep(void *arg)
{
	struct aws_provider *provider = arg;

	pthread_mutex_lock(&provider->lock);
	while (provider->waiters || !provider->cancelled) {
		int64_t now = clock_now(), wake = FOREVER;
		struct aws_waiter *waiter = release_locked(provider, now, &wake);

		if (waiter) {
			pthread_mutex_unlock(&provider->lock);
			waiter->ready(waiter, waiter->renewed);
			pthread_mutex_lock(&provider->lock);
		} else {
			int64_t due = fetch_if_due_locked(provider, now);

			cond_wait_until(&provider->changed, &provider->lock, MIN(wake, due));
		}
	}
	pthread_mutex_unlock(&provider->lock);
	return NULL;
}

static int start_threads(struct aws_provider *provider, struct err *err)
{
	int ret = workq_create("keys-fetch", 1, &provider->fetcher);

	if (!ret)
		ret = thread_start(&provider->keeper, "keys", keep, provider);
	if (!ret)
		return 0;
	if (provider->fetcher)
		workq_destroy(provider->fetcher);
	provider->fetcher = NULL;
	return err_set(err, ret, "cannot start a thread to renew keys: %s", strerror(-ret));
}

int aws_provider_create(const struct aws_source *source, struct http_engine *http, int64_t limit,
			struct aws_provider **out, struct err *err)
{
	struct aws_provider *provider = calloc(1, sizeof(*provider));
	int ret;

	if (!provider)
		return err_nomem(err);
	provider->source = source;
	provider->http = http;
	provider->limit = limit;
	provider->fetch.run = run_fetch;
	nosleep_mutex_init(&provider->lock);
	pthread_cond_init(&provider->changed, NULL);
	ret = aws_fetch(&(struct aws_fetch){ http, clock_now() + limit, &provider->cancelled, err },
			source, &provider->keys);
	if (provider->keys && source->kind != AWS_ENVIRONMENT) {
		provider->status.expire_at = provider->keys->expire_at;
		schedule_locked(provider);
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
		pthread_join(provider->keeper, NULL);
		workq_destroy(provider->fetcher);
	}
	aws_keys_put(provider->former);
	aws_keys_put(provider->keys);
	pthread_cond_destroy(&provider->changed);
	pthread_mutex_destroy(&provider->lock);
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

static void go_back_locked(struct aws_provider *provider)
{
	uint64_t hash = hash_bytes(provider->keys->text, provider->keys->size);

	if (hash != provider->rejected)
		log_warn("a request with the new keys from %s was refused; trying the former ones",
			 provider->source->name);
	provider->rejected = hash;
	aws_keys_put(provider->keys);
	provider->keys = provider->former;
	provider->former = NULL;
	pthread_cond_signal(&provider->changed);
}

/* Return: whether it has to wait. If not, it has its answer. */
static bool enlist(struct aws_provider *provider, struct aws_waiter *waiter)
{
	int64_t now = clock_now();
	DEFER_LOGS();
	LOCK_GUARD(&provider->lock);

	waiter->renewed = false;
	if (!provider->fetcher || provider->cancelled || waiter->renewals++ >= RENEWALS_MAX)
		return false;
	if (waiter->refused == provider->keys && provider->former && !provider->keys->accepted)
		go_back_locked(provider);
	waiter->renewed = waiter->refused != provider->keys;
	if (waiter->renewed || (!waiter->certain && now < provider->believing_until))
		return false;
	if (waiter->fetch && !is_file(provider)) {
		give_up_locked(provider, waiter);
		return false;
	}
	if (!waiter->certain)
		waiter->deadline = MIN(waiter->deadline, now + DOUBT_PATIENCE);
	waiter->fetch = provider->begun + 1;
	DL_APPEND(provider->waiters, waiter);
	pthread_cond_signal(&provider->changed);
	return true;
}

void aws_provider_renew(struct aws_provider *provider, struct aws_waiter *waiter)
{
	if (!enlist(provider, waiter))
		waiter->ready(waiter, waiter->renewed);
}

struct aws_provider_status aws_provider_status(struct aws_provider *provider)
{
	LOCK_GUARD(&provider->lock);

	return provider->status;
}
