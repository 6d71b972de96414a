#include "stream.h"

#include "cache/file.h"

#define FIRST_REQUEST MIB
#define REQUEST_MAX (8 * MIB) /* fits the token limit that any known server starts with */
#define RUN_MIN (256 * KIB)
#define WINDOW_PER_RUN 8

/* The kernel's reads reach us out of order, and page faults skip about. */
#define REORDER_SLACK (2 * MIB)

void stream_advance(struct stream *stream, struct range range, uint64_t window_max)
{
	if (range.end + REORDER_SLACK < stream->next ||
	    range.start > stream->next + REORDER_SLACK) {
		/* The first read of a run does not count: it may be a large random one. */
		*stream = (struct stream){ .next = range.end,
					   .behind = range.start,
					   .counted = stream->counted };
		return;
	}
	stream->run += range_len(range);
	stream->next = MAX(stream->next, range.end);
	stream->window = stream->run < RUN_MIN ? 0 : MIN(stream->run * WINDOW_PER_RUN, window_max);
}

static uint64_t grain(const struct stream *stream)
{
	return MAX(stream->grain, STREAM_GRAIN);
}

static uint64_t request_max(const struct stream *stream)
{
	if (!stream->token_limit)
		return REQUEST_MAX;
	return align_down(MIN(MAX(stream->token_limit, FIRST_REQUEST), REQUEST_MAX), grain(stream));
}

static uint64_t request_size(const struct stream *stream)
{
	return (uint64_t)1 << log2_floor(
		       MIN(MAX(stream->window / 2, grain(stream)), request_max(stream)));
}

struct range stream_demand(const struct stream *stream, struct range wanted, uint64_t size)
{
	uint64_t unit = MAX(request_size(stream), wanted.start ? 0 : FIRST_REQUEST);

	if (size <= FILE_WHOLE_MAX)
		return (struct range){ 0, size };
	wanted.start = align_down(wanted.start, grain(stream));
	wanted.end = MIN(align_up(wanted.end, unit), wanted.start + request_max(stream));
	wanted.end = MIN(wanted.end, size);
	return wanted;
}

struct range stream_next_ahead(const struct stream *stream, uint64_t size)
{
	/* @ahead may be the end of the object, as it was before a commit. */
	uint64_t start = align_up(MAX(stream->ahead, stream->next), grain(stream));
	uint64_t end = MIN(align_up(start + 1, request_size(stream)), size);

	if (size <= FILE_WHOLE_MAX || start >= size || end > stream->next + stream->window)
		return (struct range){ 0, 0 };
	return (struct range){ start, end };
}

uint64_t stream_passed(const struct stream *stream)
{
	return stream->window && stream->next > REORDER_SLACK ? stream->next - REORDER_SLACK : 0;
}
