/*
 * journal.h: commit=background. The journal is a store that wraps the real one. It records each
 * write, copy and delete on the local disk, answers at once, and sends the change later. Reads and
 * listings through it show the bucket as it will be when the queue is empty.
 *
 * A queued version has a provisional ETag. It keeps that ETag after it has been stored, for as long
 * as the observer has a use for it, so that the layers above never see it change.
 *
 * Every function here accepts a NULL journal, which is one whose queue is always empty. A "scope"
 * is a key. If it is empty or ends in '/', it covers every key that starts with it.
 *
 * Threading: any thread.
 * Blocking:  calls marked "quick" never sleep, and may be made under a lock.
 */
#pragma once

#include "cache/cache.h"

struct journal;

/* Return: NULL, unless commits go to the background or an earlier mount has left a queue. */
struct journal *cache_journal(struct cache *cache);

/* Whether any of @owner's mounts has a journal in @cache_dir. This needs no mount. */
bool journal_exists_in(const char *cache_dir, uid_t owner);

enum journal_patience {
	JOURNAL_PATIENTLY,
	JOURNAL_UNLESS_STALLED, /* do not wait for a store that is already known to be down */
};

/*
 * Wait until the store has all that is now queued in @scope. Return: 0; -EIO if the store has been
 * failing for too long, and the changes are still queued; or the error of a change in @scope that
 * has failed for good. Each such failure is returned once.
 */
int journal_wait(struct journal *journal, const char *scope, enum journal_patience patience);

/* Wait for the whole queue, but leave the failures of changes for journal_wait() to return. */
int journal_drain(struct journal *journal);

/* The same for one version of a file, whose failure is returned however often it is asked for. */
int journal_wait_version(struct journal *journal, const char *key, const char *etag);

bool journal_is_queued(struct journal *journal, const char *key); /* quick */

/* Quick. Whether @etag is that of a queued version of @key that could not be stored. */
bool journal_has_failed(struct journal *journal, const char *key, const char *etag);

/* Quick. If @etag is provisional, and its version has been stored, replace it by the store's. */
void journal_resolve_etag(struct journal *journal, const char *key, char etag[STORE_ETAG_SIZE]);

/* The caller's memory. Its fields are private to the journal. */
struct journal_watch {
	const char *scope;
	int error;
	struct journal_watch *prev, *next;
};

/*
 * Quick. If a queued copy of a key in @scope fails between these two calls, the journal refuses to
 * delete anything in @scope. A rename needs that, since its copy can fail before it has asked for
 * the original to be deleted.
 */
void journal_watch_source(struct journal *journal, const char *scope, struct journal_watch *watch);
void journal_unwatch_source(struct journal *journal, struct journal_watch *watch);

/* Whoever caches what the journal answers. The callbacks run one at a time, and may take locks. */
struct journal_observer {
	void *context;

	/* A change to @key has not taken effect, so what is cached of that key is wrong. */
	void (*undone)(void *context, const char *key);

	/*
	 * More than @etags_max stored versions have a provisional ETag. If nothing uses the one of
	 * @key, call journal_drop_etag().
	 */
	void (*offer_etag)(void *context, const char *key);
	size_t etags_max;
};

/* @observer is copied, and may be NULL. This waits for a callback that is running. */
void journal_observe(struct journal *journal, const struct journal_observer *observer);

/* Quick. From now on the version under @key shows the store's own ETag. */
void journal_drop_etag(struct journal *journal, const char *key);

struct journal_status {
	uint64_t changes; /* in the queue */
	uint64_t bytes;	  /* of file contents that those have yet to upload */
	bool stalled;	  /* the last attempt to send one ran out of time */
};

void journal_status(struct journal *journal, struct journal_status *out); /* quick */
