/*
 * learn.h: what each reply of the store means for the index.
 *
 * Threading: learn_may_need() on any thread, and the others only on the index's.
 */
#pragma once

#include "index_state.h"

/* Whether any reply to @req could teach the index something. */
bool learn_may_need(const struct store_req *req);

void learn_from_reply(const struct index_request *request);

/* Forget the file @key or the directory @key, with or without its slash, and all below it. */
void learn_forget_tree(struct index *index, const char *key);
