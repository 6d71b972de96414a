/*
 * remote_meta.h: keeping a chmod or the like that another client has made since a change was
 * prepared. Such a change leaves the ETag as it is, so no precondition would notice it.
 */
#pragma once

#include "transport/store.h"

/*
 * Set @out to the metadata that the PUT or COPY @req should have. If it has a @base_meta, this
 * sends a HEAD of its predecessor, and waits for the reply. That stays in @head, on which the
 * caller calls store_req_fini(). Return: 0 or the HEAD's error, except for -ENOENT.
 */
int remote_meta_merge(struct store *store, const struct store_req *req, struct store_req *head,
		      struct fields *out);
