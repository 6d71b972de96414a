/*
 * scratch.h: a key of our own to try things on, of which nothing is left afterwards: no object,
 * and in a versioned bucket no version and no delete marker.
 *
 * Threading: one thread at a time. Everything waits for the store.
 */
#pragma once

#include "transport/store.h"

#define SCRATCH_PREFIX ".s3rdmafs-probe-"
#define SCRATCH_ID_SIZE 12

struct scratch {
	struct store *store;
	int64_t timeout; /* of each request */
	char key[sizeof(SCRATCH_PREFIX) + 2 * SCRATCH_ID_SIZE];
	bool versioned; /* set it if the bucket is known to keep versions */

	/* Private. */
	bool asked, written;
	int refusal;
	struct err why;
	struct fields versions;
};

void scratch_init(struct scratch *scratch, struct store *store, int64_t timeout);
int scratch_tidy(
	struct scratch *scratch); /* remove it now; after a failure, the next tries again */
int scratch_fini(struct scratch *scratch); /* logs what it cannot remove */

/* Before any request: put a few letters after the prefix, for whoever reads the store's log. */
void scratch_mark(struct scratch *scratch, const char *mark);

/* Return: 0 if an object may be written, because we could delete it again. */
int scratch_may_write(struct scratch *scratch, struct err *err);

/* The same for an upload that will not be completed. */
int scratch_may_upload(struct scratch *scratch, struct err *err);

/* store_call(), with the key and the time-out filled in. */
int scratch_call(struct scratch *scratch, struct store_req *req);

/* Abort an upload to the key, and log a failure. */
void scratch_abort(struct scratch *scratch, const char *upload_id);
