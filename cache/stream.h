/*
 * stream.h: how far to read ahead of one reader. No locking and no I/O.
 *
 * The window follows what the reader has consumed in sequence, which bounds the waste when it
 * stops. Requests grow with the window up to their full size, and then grow in number.
 */
#pragma once

#include "base/util.h"
#include "ranges.h"

/* Everything that is fetched starts at a multiple of this, or of the stream's own grain. */
#define STREAM_GRAIN (64 * KIB)
#define STREAM_WINDOW_MAX (128 * MIB)

struct stream {		      /* zeroed, it expects a reader at the start of the file */
	uint64_t next;	      /* the end of the furthest read in this run */
	uint64_t run;	      /* the bytes read in it */
	uint64_t window;      /* 0 while the reader does not seem sequential */
	uint64_t ahead;	      /* read-ahead has been started up to here */
	uint64_t behind;      /* pages before here have been let go */
	uint64_t grain;	      /* a power of two up to 1 MiB, or 0 */
	uint64_t token_limit; /* the largest request that can go by token; 0 if none can */
	bool counted;	      /* among those that share the memory for read-ahead */
};

/* Note a read of @range. The window will not exceed @window_max. */
void stream_advance(struct stream *stream, struct range range, uint64_t window_max);

/* What to fetch when the bytes @wanted, of an object of @size, are missing. */
struct range stream_demand(const struct stream *stream, struct range wanted, uint64_t size);

/* What to fetch next in the window; empty if there is nothing. Set @ahead to move on. */
struct range stream_next_ahead(const struct stream *stream, uint64_t size);

/* The offset before which the reader is unlikely to want anything again. */
uint64_t stream_passed(const struct stream *stream);
