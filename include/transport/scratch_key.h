/*
 * scratch_key.h: a randomly named object key that probes (trials of a store's features) can write
 * to. Nothing is left under the key afterwards: no object, and in a versioned bucket no version and
 * no delete marker.
 *
 * Threading: one thread at a time. Functions that send a request wait for the store.
 */
#pragma once

#include "transport/hidden_keys.h"
#include "transport/store.h"

#define SCRATCH_ID_SIZE 12

struct scratch {
	struct store *store;
	int64_t timeout; /* of each request */
	char key[sizeof(SCRATCH_PREFIX) + 2 * SCRATCH_ID_SIZE];
	bool versioned; /* the caller sets this if the bucket is known to keep versions */

	/* Private. */
	bool asked, written;
	int refusal;
	struct err why;
	struct fields versions;
};

void scratch_init(struct scratch *scratch, struct store *store, int64_t timeout);

/*
 * Delete what has been written so far. If that fails, the next call or scratch_fini() tries again.
 */
int scratch_remove(struct scratch *scratch);

/* Delete whatever is left under the scratch key, and log a warning if that fails. */
int scratch_fini(struct scratch *scratch);

/*
 * Overwrite the start of the key's random part with @mark, to help whoever reads the store's log.
 * Call this before any request.
 */
void scratch_mark(struct scratch *scratch, const char *mark);

/* Check that we can clean up before writing. Return: 0 if we can delete the scratch object. */
int scratch_may_write(struct scratch *scratch, struct err *err);

/*
 * Check that we can clean up before starting a multipart upload that will never be completed.
 * Return: 0 if we can abort an upload to the scratch key.
 */
int scratch_may_upload(struct scratch *scratch, struct err *err);

/* store_call(), with the key and the time-out filled in. */
int scratch_call(struct scratch *scratch, struct store_req *req);

/* Abort a multipart upload to the scratch key, and log a failure. */
void scratch_abort(struct scratch *scratch, const char *upload_id);
