/*
 * lost_race.h: what becomes of a queued write that finds that another client has written its key
 * first. upload/race_rule.h has the rules.
 *
 * A change overwrites the winner only at its first sending, within the time-out of the call that
 * made it. One that has waited longer, or that an earlier mount has left, is likely to be older
 * than the winner, and may even have been stored once already.
 *
 * Threading: the sender thread that has taken the change.
 * Blocking:  this waits for the disk and the store.
 */
#pragma once

#include "journal_state.h"
#include "upload/race.h"

struct queued_race {
	struct journal *journal;
	struct change *change;
	bool reply_lost; /* a reply to this sending of the change has been lost */

	/* Set by queued_race_judge(). The owner calls race_fini() on @race in the end. */
	struct race race;
	enum race_verdict verdict;
	int resends;
	char winner_etag[STORE_ETAG_SIZE];
};

/*
 * @req, which has the metadata @meta, has lost the race. Return: whether to send it again. If so,
 * both have been prepared for that.
 */
bool queued_race_judge(struct queued_race *queued, struct store_req *req, struct fields *meta);
