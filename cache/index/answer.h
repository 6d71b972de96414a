/*
 * answer.h: answering a HEAD or a LIST from what the index knows.
 *
 * Threading: only on the index's thread.
 */
#pragma once

#include "index_state.h"

enum index_answer {
	ANSWER_GIVEN,	/* the request has its reply */
	ANSWER_UNKNOWN, /* the store must be asked */
	/* Likewise. But the request looks up *@entry, and a listing of its directory may do. */
	ANSWER_UNSEEN,
};

enum index_answer answer_request(struct index_request *request, struct entry_key *entry);
