/*
 * scratch_key.h: a key with a random name, on which probes can write. Nothing is left of it
 * afterwards: no object, and in a versioned bucket no version and no delete marker.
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

/* Delete what is left, and log it if that fails. */
int scratch_fini(struct scratch *scratch);

/*
 * Overwrite the start of the key's random part with @mark, to help whoever reads the store's log.
 * Call this before any request.
 */
void scratch_mark(struct scratch *scratch, const char *mark);

/* Return: 0 if we are able to delete the key, and so may write it. */
int scratch_may_write(struct scratch *scratch, struct err *err);

/*
 * Return: 0 if we are able to abort an upload to the key, and so may start one that will not be
 * completed.
 */
int scratch_may_upload(struct scratch *scratch, struct err *err);

/* store_call(), with the key and the time-out filled in. */
int scratch_call(struct scratch *scratch, struct store_req *req);

/* Abort an upload to the key, and log a failure. */
void scratch_abort(struct scratch *scratch, const char *upload_id);
