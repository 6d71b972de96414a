/*
 * readahead.h: predicting what one reader will read, and deciding how much of that to fetch now.
 * These functions take no locks and do no I/O.
 *
 * A reader may alternate between several places in a file, so each sequential run of reads is
 * tracked as a stream of its own. A stream's window grows in proportion to what has been read in
 * sequence. As it grows, the requests first become larger, and then more numerous.
 *
 * Much of a window is wasted if the run soon ends, as it does for a column of a table or a tensor
 * of a model. So three things are learnt from earlier runs:
 *
 * - Their length. If much of what was fetched has not been read, a new run is expected to be as
 *   long as the earlier ones, and read-ahead goes beyond that only slowly.
 * - Their stride. If runs start at equal distances, the next few are fetched, and not the gaps.
 * - Their place. What has been read is not read ahead again, since the kernel has it.
 */
#pragma once

#include "base/util.h"
#include "ranges/ranges.h"

/* Every fetch starts at a multiple of this, or of the limits' alignment if that is larger. */
#define READAHEAD_ALIGNMENT (64 * KIB)

#define FAST_STORE_RATE (400 * MIB) /* bytes per second, on one connection */
#define READAHEAD_STREAMS 16

/* What the mount and its store allow just now. */
struct readahead_limits {
	uint64_t size;	      /* nothing past this offset is read ahead */
	uint64_t share;	      /* the memory for all the windows of this reader */
	uint64_t alignment;   /* fetches align to this: a power of two up to 1 MiB, or 0 */
	uint64_t token_limit; /* the largest GET that can use RDMA; 0 if none can */
	int64_t request_time, best_request_time; /* of a large GET: lately, and at best; or 0 */
	unsigned cores;
	bool fast_store; /* the store has been seen to reach FAST_STORE_RATE */
};

struct readahead_stream {
	uint64_t start, next; /* the reads so far lie between these offsets */
	uint64_t run;	      /* how many bytes have been read in sequence */
	uint64_t window;      /* how far past @next to fetch; 0 until the reads look sequential */
	uint64_t stop;	      /* if not 0, the run is expected to end at this offset */
	uint64_t ahead;	      /* fetches have been started up to this offset */
	uint64_t dropped;     /* what it has passed has been dropped up to this offset */
	uint64_t ceiling;     /* if not 0, a larger window was evicted before it had been read */
	uint64_t first_read, last_read; /* the values of readahead.reads at those two reads */
	bool wary;			/* it began while much fetched data lay unread */

	uint64_t rate;	     /* its speed in bytes per microsecond, over the last sample */
	uint64_t sample_run; /* the value of @run when the current sample began */
	int64_t sample_time; /* when that was, or 0 before the first sample */
};

/* Pieces of a file that are read at equal distances. */
struct readahead_stride {
	struct range piece; /* what has been read of the current piece */
	unsigned stream;    /* the index of the stream that is reading it */
	unsigned count;	    /* how many equal steps have led to it */
	uint64_t origin;    /* where the first of those began */
	uint64_t step, len; /* the distance between pieces, and the length of the last one */
	uint64_t ahead;	    /* fetches have been started up to this offset */
};

/* The state of one reader. A zeroed struct treats a read at offset 0 as sequential. */
struct readahead {
	struct readahead_limits limits; /* the caller keeps these up to date */
	struct readahead_stream streams[READAHEAD_STREAMS];
	struct readahead_stride stride;
	unsigned latest; /* the index of the stream of the last read */
	uint64_t reads;	 /* the number of reads so far */
	uint64_t read;	 /* the number of bytes in those reads */

	/*
	 * An estimate of the bytes that were fetched and have not been read. The caller adds the
	 * length of each fetch, and each read takes its own length off.
	 */
	uint64_t unread;
};

/* A range to fetch. */
struct readahead_request {
	struct range range;
	uint64_t expected; /* it has served its purpose once this many bytes have been read */
	bool strided;	   /* it is for a later piece, and not for the current run */
};

/* Return: the largest useful window for a stream that has reached @rate bytes per microsecond. */
uint64_t readahead_window_for(const struct readahead_limits *limits, uint64_t rate);

/* Record a read of @range at the time @now. The functions below are about the latest read. */
void readahead_record_read(struct readahead *readahead, struct range range, int64_t now);

/* Return: how many streams are reading ahead side by side. A stride counts as one. */
unsigned readahead_active_streams(const struct readahead *readahead);

/* The first of the bytes @wanted is not cached. Return: what to fetch, which includes that byte. */
struct readahead_request readahead_on_miss(struct readahead *readahead, struct range wanted);

/* Return: the next range to read ahead, or an empty one if there is nothing more to do for now. */
struct readahead_request readahead_next(const struct readahead *readahead);

/* Record that @request is cached or being fetched up to @end, which may be short of its own end. */
void readahead_advance(struct readahead *readahead, const struct readahead_request *request,
		       uint64_t end);

/*
 * Return: a part of the current run that the reader is unlikely to want again, and that has not
 * been dropped yet. It leaves out what has been read ahead for the reader's other streams.
 */
struct range readahead_passed(const struct readahead *readahead);

/* Record that the range from readahead_passed() has been dropped up to @end. */
void readahead_record_drop(struct readahead *readahead, uint64_t end);
