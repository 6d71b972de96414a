/*
 * read_context.h: one reader, such as an open file handle, and the fetches that are made for it.
 * readahead.h decides what those are.
 *
 * Threading: any thread. A read holds the reader's lock from recording itself until it has prepared
 *            its fetches. The lock is taken before the cache's and the version's.
 * Blocking:  none of these functions sleeps.
 */
#pragma once

#include "memory/object_version.h"
#include "readahead.h"

struct fetch;

LOCK_CLASS(read_context_lock);

struct read_context {
	struct read_context_lock lock;
	struct readahead readahead GUARDED_BY(read_context_lock);

	/* If not 0, nothing past this offset is read ahead. It is the end of an upload part. */
	uint64_t limit;

	uint32_t counted_in GUARDED_BY(read_context_lock); /* see active_readers_update() */
	atomic_bool alone; /* the file has no other reader, so what has been read may be dropped */
};

void read_context_init(struct read_context *reader); /* it must be zeroed */
void read_context_fini(struct cache *cache, struct read_context *reader);

/* Record a read of @range. The next two functions are about that read. */
void read_context_record_locked(struct read_context *reader, struct version *version,
				struct range range) REQUIRES(read_context_lock);

/*
 * Append to @queue a fetch of the first byte of @wanted, and of what is likely to be read with it.
 * Return: 0, or -EAGAIN if no memory is available without waiting.
 */
int read_context_fetch_missing_locked(struct read_context *reader, struct version *version,
				      struct range wanted, struct fetch **queue)
	REQUIRES(read_context_lock);

/* Append to @queue the read-ahead that is due, as far as there is memory for it. */
void read_context_read_ahead_locked(struct read_context *reader, struct version *version,
				    struct fetch **queue) REQUIRES(read_context_lock);
