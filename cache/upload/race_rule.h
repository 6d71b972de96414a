/*
 * race_rule.h: what a commit may do when another client has written its key first. That client's
 * object is the "winner". All functions are pure.
 */
#pragma once

#include "transport/store.h"

struct race_facts {
	struct write_intent intent;
	mode_t type, winner_type; /* S_IFREG, S_IFLNK and so on */
	uint64_t size, winner_size;
	bool is_draft, winner_is_draft; /* as for meta_is_draft(): its writer was still at work */
	bool replaces;			/* the mount has conflict=replace */
	bool is_queued;			/* the call that made the change has returned already */

	/* Why this commit must not be sent again, whatever the option says; or NULL. */
	const char *obstacle;
};

enum race_verdict {
	RACE_LOST,	/* the commit fails */
	RACE_SAME,	/* the winner has our bytes, so it becomes our version */
	RACE_AHEAD,	/* the winner is a draft of our first bytes: overwrite just it */
	RACE_BEHIND,	/* ours is a draft of the winner's first bytes, so the winner stays */
	RACE_GIVE_WAY,	/* the commit has nothing to store, and the winner stays */
	RACE_SET_ATTRS, /* the winner has our bytes but not our attributes: overwrite just it */
	RACE_REPLACE,	/* overwrite whatever the key holds */
	RACE_APPEND,	/* add our new bytes to the end of the winner; see append_race.h */
	RACE_VOID,	/* the winner has been deleted again, so repeat the commit */
	RACE_REBASED,	/* the winner has the bytes of our base, so repeat the commit on it */
	RACE_VERDICTS
};

/*
 * Return: RACE_SAME, RACE_AHEAD or RACE_BEHIND, which hold only if a comparison then finds the
 * bytes equal as far as both go; RACE_GIVE_WAY; RACE_APPEND; RACE_REPLACE; or RACE_LOST, with a
 * phrase for messages in *@why.
 */
enum race_verdict race_rule(const struct race_facts *facts, const char **why);

/* Return: the intent of one write that stands for @first and then @second, to the same key. */
struct write_intent race_join_intents(struct write_intent first, struct write_intent second);
