/* Turning the windows of a reader's streams into the ranges to fetch and to drop. */
#include "readahead.h"

#include "readahead_streams.h"
#include "readahead_window.h"

#define FIRST_REQUEST MIB

/*
 * The request size for a fast store. Such a store needs fewer parallel connections, and a few large
 * requests cost it less than many small ones.
 */
#define FAST_STORE_REQUEST (16 * MIB)

/* The most pieces that are fetched ahead along a stride. */
#define STRIDE_DEPTH_MAX 64

void readahead_record_read(struct readahead *readahead, struct range range, int64_t now)
{
	streams_record_read(readahead, range, now);
	readahead_size_window(readahead);
}

static uint64_t alignment(const struct readahead *readahead)
{
	return MAX(readahead->limits.alignment, READAHEAD_ALIGNMENT);
}

static uint64_t request_max(const struct readahead *readahead)
{
	const struct readahead_limits *limits = &readahead->limits;
	uint64_t window = readahead->streams[readahead->latest].window;

	if (!limits->token_limit)
		return limits->fast_store && window >= 4 * FAST_STORE_REQUEST ? FAST_STORE_REQUEST
									      : REQUEST_MAX;
	return align_down(MIN(MAX(limits->token_limit, FIRST_REQUEST), REQUEST_MAX),
			  alignment(readahead));
}

static uint64_t request_size(const struct readahead *readahead)
{
	uint64_t window = readahead->streams[readahead->latest].window;

	return (uint64_t)1 << log2_floor(
		       MIN(MAX(window / 2, alignment(readahead)), request_max(readahead)));
}

/* Return: where the fetches for the current run must end. */
static uint64_t run_limit(const struct readahead *readahead)
{
	uint64_t stop = readahead->streams[readahead->latest].stop;

	return MIN(stop ? align_up(stop, alignment(readahead)) : UINT64_MAX,
		   readahead->limits.size);
}

/* Return: another run that starts at or after @from, and has read the byte at @off; or NULL. */
static const struct readahead_stream *run_over(const struct readahead *readahead, uint64_t off,
					       uint64_t from)
{
	FOR_EACH_STREAM(other, readahead)
		if (other != &readahead->streams[readahead->latest] && stream_is_run(other) &&
		    from <= other->start && other->start <= off && off < other->next)
			return other;
	return NULL;
}

struct readahead_request readahead_on_miss(struct readahead *readahead, struct range wanted)
{
	struct readahead_stream *stream = &readahead->streams[readahead->latest];
	uint64_t start = align_down(wanted.start, alignment(readahead));
	uint64_t unit = MAX(request_size(readahead), wanted.start ? 0 : FIRST_REQUEST);
	uint64_t end = MAX(MIN(align_up(wanted.end, unit), run_limit(readahead)), wanted.end);

	end = MIN(end, start + request_max(readahead));
	/* If this was read ahead and has been evicted, the window does not fit in the pool. */
	if (wanted.start < stream->ahead && wanted.end == stream->next &&
	    !run_over(readahead, wanted.start, 0))
		stream->ceiling = MAX(stream->window / 2, FIRST_REQUEST);
	/* The rest of the window may have been evicted too, so look at all of it again. */
	stream->ahead = 0;
	return (struct readahead_request){ { start, end },
					   stream->window ? end - wanted.start : 1,
					   false };
}

static struct readahead_request next_in_run(const struct readahead *readahead)
{
	const struct readahead_stream *stream = &readahead->streams[readahead->latest], *other;
	/*
	 * Align the start. @ahead is unaligned if it was the end of the object, and a commit has
	 * since made the object longer.
	 */
	uint64_t unit = alignment(readahead);
	uint64_t start = align_up(MAX(stream->ahead, stream->next), unit), end;

	while ((other = run_over(readahead, start, stream->next)))
		start = align_up(other->next, unit);
	end = MIN(align_up(start + 1, request_size(readahead)), run_limit(readahead));
	FOR_EACH_STREAM(later, readahead)
		if (stream_is_run(later) && later->start > start)
			end = MIN(end, align_up(later->start, unit));
	if (start >= end || end > stream->next + stream->window)
		return (struct readahead_request){ 0 };
	return (struct readahead_request){ { start, end }, end - start, false };
}

/*
 * The depth grows with the pieces that have been read, which limits the waste if the reader stops.
 * A piece may take twice its length in the pool, where sizes are powers of two.
 */
static struct readahead_request next_in_stride(const struct readahead *readahead)
{
	const struct readahead_stride *stride = &readahead->stride;
	uint64_t unit = alignment(readahead);
	uint64_t room = readahead_window_max(readahead) / 2;
	uint64_t depth = MIN(MIN(stride->count / 2, STRIDE_DEPTH_MAX), room / (stride->len + unit));

	for (uint64_t i = 1; i <= depth; i++) {
		uint64_t piece = stride->piece.start + i * stride->step;
		uint64_t start = MAX(align_down(piece, unit), align_up(stride->ahead, unit));
		uint64_t end = MIN(align_up(piece + stride->len, unit), readahead->limits.size);

		end = MIN(end, start + request_max(readahead));
		if (start < end)
			return (struct readahead_request){ { start, end },
							   MIN(end - start, stride->len) / 2 + 1,
							   true };
	}
	return (struct readahead_request){ 0 };
}

struct readahead_request readahead_next(const struct readahead *readahead)
{
	struct readahead_request request = next_in_run(readahead);

	return range_len(request.range) || !streams_are_striding(readahead)
		       ? request
		       : next_in_stride(readahead);
}

void readahead_advance(struct readahead *readahead, const struct readahead_request *request,
		       uint64_t end)
{
	if (request->strided)
		readahead->stride.ahead = end;
	else
		readahead->streams[readahead->latest].ahead = end;
}

/* Return: the end of what has been, or is about to be, read ahead for @stream. */
static uint64_t window_end(const struct readahead *readahead, const struct readahead_stream *stream)
{
	uint64_t end = MAX(stream->ahead, stream->next + stream->window);

	return stream == &readahead->streams[readahead->stride.stream]
		       ? MAX(end, readahead->stride.ahead)
		       : end;
}

struct range readahead_passed(const struct readahead *readahead)
{
	const struct readahead_stream *stream = &readahead->streams[readahead->latest];
	uint64_t start = MAX(align_down(stream->start, alignment(readahead)), stream->dropped);
	uint64_t end = stream->next - MIN(stream->next, REORDER_SLACK);

	/* A stream that follows this one drops its own window, once it has read it. */
	FOR_EACH_STREAM(other, readahead)
		if (other != stream && other->next < end &&
		    (stream_is_active(readahead, other) || !stream_came_before(other, stream)))
			start = MAX(start, window_end(readahead, other));
	return stream_is_run(stream) && start < end ? (struct range){ start, end }
						    : (struct range){ 0 };
}

void readahead_record_drop(struct readahead *readahead, uint64_t end)
{
	readahead->streams[readahead->latest].dropped = end;
}
