/*
 * append_race.h: what an append needs in order to be added to a race's winner exactly once.
 * write/append_commit.c does that for a commit that waits for the store, and
 * journal/queued_append.c for one that was queued.
 *
 * A request whose reply is lost may have been stored, and another node may have appended to that
 * version at once. The winner then has our bytes already, and they must not be added again.
 *
 * Threading: one thread at a time for each race.
 * Blocking:  both functions may sleep.
 */
#pragma once

#include "meta/ancestry.h"
#include "race.h"

/* An attempt to store the appended bytes that may have succeeded. */
struct append_attempt {
	struct ancestor names[2]; /* of the versions that it may have made; all zeros for none */
	struct ancestor base;	  /* a version from before it; all zeros if none is known */
	struct range starts;	  /* the offsets at which it may have put the first byte */
};

enum {
	APPEND_IS_STORED = 1
};

/*
 * Look for the bytes of @attempt in the winner that race_judge() has found. Return: 0 if they are
 * not there; APPEND_IS_STORED if they are; -ESTALE if the winner has been replaced meanwhile; or
 * another error, which @race->why explains. -EILSEQ means that nothing can tell.
 */
int append_find_attempt(struct race *race, const struct append_attempt *attempt);

/* The state of append_back_off(). It starts as all zeros. */
struct append_backoff {
	int64_t deadline, round_began;
	unsigned rounds;
};

/*
 * Call this before each attempt that follows a lost race. After the first, it sleeps for a random
 * time, so that the losers do not collide again. Return: false once @timeout has passed.
 */
bool append_back_off(struct append_backoff *backoff, int64_t timeout);
