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
#define READAHEAD_ALIGNMENT (64 * KIB)
#define FAST_STORE_RATE (400 * MIB) /* a second */
#define READAHEAD_STREAMS 16

struct readahead_stream {
	uint64_t next;	      /* the end of the furthest read in this run */
	uint64_t run;	      /* the bytes read in it */
	uint64_t window;      /* 0 while the reader does not seem sequential */
	uint64_t ahead;	      /* read-ahead has been started up to here */
	uint64_t behind;      /* pages before here have been let go */
	uint64_t alignment;   /* a power of two up to 1 MiB, or 0 */
	uint64_t token_limit; /* the largest request that can go by token; 0 if none can */
	bool fast_store;      /* one connection to the store can carry FAST_STORE_RATE */
	uint64_t last_read;   /* by its reader's count */
};

struct readahead { /* zeroed, they expect a reader at the start of the file */
	struct readahead_stream streams[READAHEAD_STREAMS];
	uint64_t reads;
	unsigned latest;
};

/* The widest window that is of use, if a large request takes the store @request_time. */
uint64_t readahead_window_for(int64_t request_time);

/* Note a read of @range. Return: its stream, whose window does not exceed @window_max. */
struct readahead_stream *readahead_record_read(struct readahead *readahead, struct range range,
					       uint64_t window_max);

/* How many are reading ahead, and have yet to reach @size. */
unsigned readahead_active_streams(const struct readahead *readahead, uint64_t size);

/* What to fetch when the bytes @wanted, of an object of @size, are missing. */
struct range readahead_on_miss(const struct readahead_stream *stream, struct range wanted,
			       uint64_t size);

/* What to fetch next in the window; empty if there is nothing. Set @ahead to move on. */
struct range readahead_next(const struct readahead_stream *stream, uint64_t size);

/* The offset before which the reader is unlikely to want anything again. */
uint64_t readahead_consumed(const struct readahead_stream *stream);
