#include "readahead.h"

#include "base/clock.h"
#include "cache/file.h"

#define FIRST_REQUEST MIB

/* Every known server accepts an RDMA transfer of this size in its default configuration. */
#define REQUEST_MAX (8 * MIB)

/*
 * The request size for a fast store. Such a store needs fewer parallel connections, and a few large
 * requests cost it less than many small ones.
 */
#define FAST_STORE_REQUEST (16 * MIB)

/*
 * Read-ahead starts once RUN_MIN bytes have been read in sequence. Its window is then
 * WINDOW_PER_RUN times the bytes read in sequence so far.
 */
#define RUN_MIN (256 * KIB)
#define WINDOW_PER_RUN 8

/*
 * A read within this distance of a stream's position still counts as sequential, because the
 * kernel's reads arrive out of order, and page faults skip about.
 */
#define REORDER_SLACK (2 * MIB)

/*
 * Data is cheaper to copy soon after it has arrived, so do not read further ahead than necessary.
 * The window is limited to what a reader at this rate consumes while one GET is in flight. That
 * limit is kept between WINDOW_NEAR and WINDOW_FAR.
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
 * Whether a read of @range continues @stream. Only active streams and the latest one are allowed
 * REORDER_SLACK. The others need an exact match, or random reads would often seem to continue one
 * of them.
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
 * Return: the stream to reuse for a new run of reads, which is the least recently used one. Idle
 * streams are chosen before active ones, so that random reads do not displace a sequential stream.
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
	 * Align the start. @ahead is unaligned if it was the end of the object, and a commit has
	 * since made the object longer.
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
