#include "readahead.h"

#include "base/clock.h"
#include "cache/file.h"

#define FIRST_REQUEST MIB

/* Every known server accepts an RDMA transfer of this size in its default configuration. */
#define REQUEST_MAX (8 * MIB)

/* A fast store needs fewer connections, and fewer, larger requests cost it less. */
#define FAST_STORE_REQUEST (16 * MIB)

/* Read-ahead starts after this many sequential bytes, and its window is a multiple of the run. */
#define RUN_MIN (256 * KIB)
#define WINDOW_PER_RUN 8

/*
 * A read within this distance of a stream's position still counts as sequential, because the
 * kernel's reads arrive out of order, and page faults skip about.
 */
#define REORDER_SLACK (2 * MIB)

/*
 * Data is cheaper to copy soon after it has arrived. So the window is only as large as it takes to
 * sustain this rate for the duration of one request, between the two limits below.
 */
#define WINDOW_BYTES_PER_MSEC (3 * MIB)
#define WINDOW_NEAR (32 * MIB)
#define WINDOW_FAR (128 * MIB)

/* A stream counts as abandoned once its reader has made this many reads elsewhere. */
enum {
	IDLE_READS = 4 * READAHEAD_STREAMS
};

uint64_t readahead_window_for(int64_t request_time)
{
	return MIN(MAX(request_time / MSEC * WINDOW_BYTES_PER_MSEC, WINDOW_NEAR), WINDOW_FAR);
}

static bool is_active(const struct readahead *readahead, const struct readahead_stream *stream)
{
	return stream->window && readahead->reads - stream->last_read < IDLE_READS;
}

/*
 * Whether a read of @range continues @stream. An idle stream needs an exact match: if all streams
 * had slack, random reads would often seem to continue one of them.
 */
static bool continues(const struct readahead *readahead, const struct readahead_stream *stream,
		      struct range range)
{
	if (stream != &readahead->streams[readahead->latest] && !is_active(readahead, stream))
		return range.start == stream->next;
	return range.end + REORDER_SLACK >= stream->next &&
	       range.start <= stream->next + REORDER_SLACK;
}

static uint64_t distance(const struct readahead_stream *stream, struct range range)
{
	return MAX(stream->next, range.start) - MIN(stream->next, range.start);
}

static struct readahead_stream *find(struct readahead *readahead, struct range range)
{
	struct readahead_stream *nearest = NULL;

	for (struct readahead_stream *stream = readahead->streams;
	     stream < readahead->streams + READAHEAD_STREAMS; stream++)
		if (continues(readahead, stream, range) &&
		    (!nearest || distance(stream, range) < distance(nearest, range)))
			nearest = stream;
	return nearest;
}

/*
 * Return: the stream to reuse for a new run. Idle streams go first, so that random reads in between
 * do not displace a sequential one. Otherwise it is the least recently used.
 */
static struct readahead_stream *least_needed(struct readahead *readahead)
{
	struct readahead_stream *least = readahead->streams;

	for (struct readahead_stream *stream = readahead->streams;
	     stream < readahead->streams + READAHEAD_STREAMS; stream++)
		if (is_active(readahead, stream) != is_active(readahead, least)
			    ? is_active(readahead, least)
			    : stream->last_read < least->last_read)
			least = stream;
	return least;
}

unsigned readahead_active_streams(const struct readahead *readahead, uint64_t size)
{
	unsigned count = 0;

	for (const struct readahead_stream *stream = readahead->streams;
	     stream < readahead->streams + READAHEAD_STREAMS; stream++)
		count += is_active(readahead, stream) && stream->next < size;
	return count;
}

struct readahead_stream *readahead_record_read(struct readahead *readahead, struct range range,
					       uint64_t window_max)
{
	struct readahead_stream *stream = find(readahead, range);

	if (stream) {
		stream->run += range_len(range);
		stream->next = MAX(stream->next, range.end);
		stream->window =
			stream->run < RUN_MIN ? 0 : MIN(stream->run * WINDOW_PER_RUN, window_max);
	} else {
		/*
		 * The first read does not count towards the run, since it may be one large random
		 * read.
		 */
		stream = least_needed(readahead);
		*stream = (struct readahead_stream){ .next = range.end, .behind = range.start };
	}
	stream->last_read = ++readahead->reads;
	readahead->latest = stream - readahead->streams;
	return stream;
}

static uint64_t alignment(const struct readahead_stream *stream)
{
	return MAX(stream->alignment, READAHEAD_ALIGNMENT);
}

static uint64_t request_max(const struct readahead_stream *stream)
{
	if (!stream->token_limit)
		return stream->fast_store && stream->window >= 4 * FAST_STORE_REQUEST
			       ? FAST_STORE_REQUEST
			       : REQUEST_MAX;
	return align_down(MIN(MAX(stream->token_limit, FIRST_REQUEST), REQUEST_MAX),
			  alignment(stream));
}

static uint64_t request_size(const struct readahead_stream *stream)
{
	return (uint64_t)1 << log2_floor(
		       MIN(MAX(stream->window / 2, alignment(stream)), request_max(stream)));
}

struct range readahead_on_miss(const struct readahead_stream *stream, struct range wanted,
			       uint64_t size)
{
	uint64_t unit = MAX(request_size(stream), wanted.start ? 0 : FIRST_REQUEST);

	if (size <= FILE_WHOLE_MAX)
		return (struct range){ 0, size };
	wanted.start = align_down(wanted.start, alignment(stream));
	wanted.end = MIN(align_up(wanted.end, unit), wanted.start + request_max(stream));
	wanted.end = MIN(wanted.end, size);
	return wanted;
}

struct range readahead_next(const struct readahead_stream *stream, uint64_t size)
{
	/*
	 * Align the start, because @ahead may be the old end of an object that a commit has since
	 * extended.
	 */
	uint64_t start = align_up(MAX(stream->ahead, stream->next), alignment(stream));
	uint64_t end = MIN(align_up(start + 1, request_size(stream)), size);

	if (size <= FILE_WHOLE_MAX || start >= size || end > stream->next + stream->window)
		return (struct range){ 0, 0 };
	return (struct range){ start, end };
}

uint64_t readahead_consumed(const struct readahead_stream *stream)
{
	return stream->window && stream->next > REORDER_SLACK ? stream->next - REORDER_SLACK : 0;
}
