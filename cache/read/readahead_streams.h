/*
 * readahead_streams.h: sorting one reader's reads into sequential streams, and noticing a stride.
 * This is private to read-ahead (readahead.h), and likewise takes no locks and does no I/O.
 */
#pragma once

#include "readahead.h"

/* Every known server accepts an RDMA transfer of this size in its default configuration. */
#define REQUEST_MAX (8 * MIB)

/* Read-ahead starts once this many bytes have been read in sequence. */
#define RUN_MIN (256 * KIB)

/* A stream counts as abandoned once its reader has made this many reads elsewhere. */
#define IDLE_READS (4 * READAHEAD_STREAMS)

/*
 * A read within this distance of a stream's position still counts as sequential, because the
 * kernel's reads arrive out of order, and page faults skip about.
 */
#define REORDER_SLACK (2 * MIB)

#define FOR_EACH_STREAM(stream, readahead)                                                         \
	for (__auto_type(stream) = (readahead)->streams;                                           \
	     (stream) < (readahead)->streams + READAHEAD_STREAMS; (stream)++)

static inline bool stream_is_run(const struct readahead_stream *stream)
{
	return stream->run >= RUN_MIN;
}

static inline bool stream_is_active(const struct readahead *readahead,
				    const struct readahead_stream *stream)
{
	return stream_is_run(stream) && readahead->reads - stream->last_read < IDLE_READS;
}

/* Whether @other has not been read from since @stream began, and so has probably ended. */
static inline bool stream_came_before(const struct readahead_stream *other,
				      const struct readahead_stream *stream)
{
	return other->last_read < stream->first_read;
}

/* Add a read of @range to its stream, which may be a new one, and make that the latest. */
void streams_record_read(struct readahead *readahead, struct range range, int64_t now);

/* Whether the latest read belongs to a piece of a stride that has been seen twice. */
bool streams_are_striding(const struct readahead *readahead);
