/*
 * stream.h: how far to read ahead of one reader. No locking and no I/O.
 *
 * A reader may go through several places of a file by turns, and each is a stream of its own.
 * The window follows what the reader has consumed in sequence, which bounds the waste when it
 * stops. Requests grow with the window up to their full size, and then grow in number.
 */
#pragma once

#include "base/util.h"
#include "ranges/ranges.h"

/* Everything that is fetched starts at a multiple of this, or of the stream's own grain. */
#define STREAM_GRAIN (64 * KIB)
#define STREAM_SWIFT_RATE (400 * MIB) /* a second */
#define STREAMS_MAX 16

struct stream {
	uint64_t next;	      /* the end of the furthest read in this run */
	uint64_t run;	      /* the bytes read in it */
	uint64_t window;      /* 0 while the reader does not seem sequential */
	uint64_t ahead;	      /* read-ahead has been started up to here */
	uint64_t behind;      /* pages before here have been let go */
	uint64_t grain;	      /* a power of two up to 1 MiB, or 0 */
	uint64_t token_limit; /* the largest request that can go by token; 0 if none can */
	bool swift;	      /* one connection to the store can carry STREAM_SWIFT_RATE */
	uint64_t last_read;   /* by its reader's count */
};

struct streams { /* zeroed, they expect a reader at the start of the file */
	struct stream each[STREAMS_MAX];
	uint64_t reads;
	unsigned latest;
};

/* The widest window that is of use, if a large request takes the store @request_time. */
uint64_t stream_window_for(int64_t request_time);

/* Note a read of @range. Return: its stream, whose window does not exceed @window_max. */
struct stream *streams_advance(struct streams *all, struct range range, uint64_t window_max);

/* How many are reading ahead, and have yet to reach @size. */
unsigned streams_active(const struct streams *all, uint64_t size);

/* What to fetch when the bytes @wanted, of an object of @size, are missing. */
struct range stream_demand(const struct stream *stream, struct range wanted, uint64_t size);

/* What to fetch next in the window; empty if there is nothing. Set @ahead to move on. */
struct range stream_next_ahead(const struct stream *stream, uint64_t size);

/* The offset before which the reader is unlikely to want anything again. */
uint64_t stream_passed(const struct stream *stream);
