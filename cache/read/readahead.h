/*
 * readahead.h: detecting sequential reads, and deciding how far to read ahead of them.
 * These functions take no locks and do no I/O.
 *
 * One reader may alternate between several places in a file, so each sequential run of reads is
 * tracked as a stream of its own. A stream's window grows in proportion to what has been read in
 * sequence, which limits the waste if the reader stops. As the window grows, the requests first
 * become larger, and then more numerous.
 */
#pragma once

#include "base/util.h"
#include "ranges/ranges.h"

/* Every fetch starts at a multiple of this, or of the stream's alignment if that is larger. */
#define READAHEAD_ALIGNMENT (64 * KIB)

#define FAST_STORE_RATE (400 * MIB) /* bytes per second, on one connection */
#define READAHEAD_STREAMS 16

struct readahead_stream {
	uint64_t next;	    /* the end of the furthest read so far */
	uint64_t run;	    /* how many bytes have been read in sequence */
	uint64_t window;    /* how far past @next to fetch; 0 until the reads look sequential */
	uint64_t last_read; /* the value of readahead.reads when this stream was last used */

	/* The caller sets these. */
	uint64_t ahead;	      /* fetches have been started up to this offset */
	uint64_t behind;      /* cached data before this offset has been dropped */
	uint64_t alignment;   /* fetches align to this: a power of two up to 1 MiB, or 0 */
	uint64_t token_limit; /* the largest GET that can use RDMA; 0 if none can */
	bool fast_store;      /* the store has been seen to reach FAST_STORE_RATE */
};

/* The streams of one reader. A zeroed struct treats a read at offset 0 as sequential. */
struct readahead {
	struct readahead_stream streams[READAHEAD_STREAMS];
	uint64_t reads;	 /* the number of reads so far */
	unsigned latest; /* the index of the stream of the last read */
};

/* Return: the largest useful read-ahead window, in bytes, if a large GET takes @request_time. */
uint64_t readahead_window_for(int64_t request_time);

/* Record a read of @range. Return: its stream, whose window is at most @window_max. */
struct readahead_stream *readahead_record_read(struct readahead *readahead, struct range range,
					       uint64_t window_max);

/* Return: how many streams are reading ahead, and have not yet reached the offset @size. */
unsigned readahead_active_streams(const struct readahead *readahead, uint64_t size);

/* Return: the range to fetch when the bytes @wanted, of an object of @size, are not cached. */
struct range readahead_on_miss(const struct readahead_stream *stream, struct range wanted,
			       uint64_t size);

/*
 * Return: the next range to read ahead, or an empty one if the window is used up.
 * Having started the fetch, the caller sets @stream->ahead to its end.
 */
struct range readahead_next(const struct readahead_stream *stream, uint64_t size);

/* Return: the offset before which the reader is unlikely to want anything again. */
uint64_t readahead_consumed(const struct readahead_stream *stream);
