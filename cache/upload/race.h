/*
 * race.h: finding out what is to become of a commit that has lost a race, by looking at the winner.
 * race_rule.h has the rules. file/lost_race.c acts on the verdict for a commit that waits for the
 * store, and journal/lost_race.c for one that was queued.
 *
 * Ownership: all that a struct race points to is borrowed.
 * Threading: one thread at a time for each race.
 * Blocking:  all but race_fini() and race_report() wait for the store.
 */
#pragma once

#include "cache_state.h"
#include "race_rule.h"

/* How often one commit may be sent again after losing a race. */
#define RACE_RESENDS_MAX 8

#define RACE_OBSTACLE_LOST_REPLY "a reply was lost, so theirs may be the later"

struct race {
	struct cache *cache;
	struct store *store;

	/* The commit that has lost. */
	const char *key;
	const char *replaces; /* the ETag that it expected, or "" */
	const struct fields *meta;
	const struct fields *base_meta; /* what @meta was derived from; empty for a new file */
	uint64_t size;
	struct write_intent intent;
	bool is_draft;	      /* as in struct race_facts */
	bool is_queued;	      /* as in struct race_facts */
	const char *obstacle; /* as in struct race_facts */

	/* Read our bytes. -ENODATA: they are not to be had. */
	int (*read)(struct race *race, struct range range, char *out);

	/* If this is set, it takes the place of race_compare() on all the bytes that both have. */
	int (*compare)(struct race *race, struct range common);

	/* Set by race_judge(). */
	struct store_req head; /* its reply describes the winner */
	struct fields merged;  /* for a verdict that writes over the winner: the metadata to send */
	struct err why;	       /* for RACE_LOST */
	bool may_pass;	       /* for RACE_LOST: a fault that may pass has kept us from knowing */
};

/* Call race_fini() afterwards, whatever the verdict. */
enum race_verdict race_judge(struct race *race);
void race_fini(struct race *race);

/* Read @range of the winner, which is at most 4 MiB. -ESTALE: it has been replaced. */
int race_fetch_winner(struct race *race, struct range range, char *out);

/*
 * Compare @range of the winner with our bytes. Return: 0 if they are equal; -EILSEQ if they differ;
 * -ESTALE if the winner has been replaced; -ENODATA if ours are not to be had; or another error.
 */
int race_compare(struct race *race, struct range range);

/*
 * The same, for bytes of ours of which only the store's @etag is left. That proves something only
 * where it is their MD5, so this never returns -EILSEQ.
 */
int race_compare_with_etag(struct race *race, struct range range, const char *etag);

/* Count the final @verdict on a commit of @key, and log it if it is a success and no append. */
void race_report(struct cache *cache, const char *key, enum race_verdict verdict);
