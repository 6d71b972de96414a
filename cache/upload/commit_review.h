/*
 * commit_review.h: between a failed commit's requests and its verdict (commit_verdict.h). There is
 * no I/O here.
 */
#pragma once

#include "commit_verdict.h"
#include "transport/store.h"

/* What one commit remembers from each attempt to the next. */
struct commit_history {
	bool in_doubt;		    /* an attempt may have stored the wrong bytes */
	bool repeated;		    /* an attempt may have taken effect */
	bool unanswered;	    /* such an attempt has had no answer from the store */
	int collisions;		    /* attempts that another client was briefly in the way of */
	bool overwrites_ours;	    /* the precondition is that the key has @etag */
	char etag[STORE_ETAG_SIZE]; /* of the bad object that an earlier attempt left */
};

/* Add to @history what the @reply to an attempt says. */
void commit_note_reply(struct commit_history *history, const struct store_reply *reply);

/*
 * Describe the failed request @req, which had the metadata @meta, and the @head of its key that
 * followed. This leaves @is_retry false.
 */
struct commit_facts commit_gather_facts(const struct store_req *req, const struct store_req *head,
					const struct fields *meta,
					const struct commit_history *history);

/*
 * Return: whether @verdict is to try again. If so, @req has been given its new precondition. The
 * @history->collisions do not count towards the caller's limit on attempts.
 */
bool commit_prepare_retry(enum commit_verdict verdict, struct store_req *req,
			  const struct store_req *head, struct commit_history *history);
