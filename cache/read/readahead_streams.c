#include "readahead_streams.h"

#include "base/clock.h"

/* Smaller gaps are not worth a request for each piece, and are read through. */
#define STRIDE_GAP_MIN (2 * READAHEAD_ALIGNMENT)

enum {
	/* A new stream is wary if more than one byte lies unread for this many that were read. */
	READ_PER_UNREAD = 4,

	/* A window that had to shrink grows back by one byte for this many that are read. */
	CEILING_RECOVERY = 8,
};

/*
 * Whether a read of @range continues @stream. Only active streams and the latest one are allowed
 * REORDER_SLACK. The others need an exact match, or random reads would often seem to continue one
 * of them.
 */
static bool continues(const struct readahead *readahead, const struct readahead_stream *stream,
		      struct range range)
{
	if (stream != &readahead->streams[readahead->latest] &&
	    !stream_is_active(readahead, stream))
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

	FOR_EACH_STREAM(stream, readahead)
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

	FOR_EACH_STREAM(stream, readahead)
		if (stream_is_active(readahead, stream) != stream_is_active(readahead, least)
			    ? stream_is_active(readahead, least)
			    : stream->last_read < least->last_read)
			least = stream;
	return least;
}

bool streams_are_striding(const struct readahead *readahead)
{
	const struct readahead_stride *stride = &readahead->stride;

	return stride->count >= 2 && stride->stream == readahead->latest &&
	       stride->step >= stride->len + STRIDE_GAP_MIN;
}

/* Record that a new piece starts with @range. The kernel rounds its start to a page. */
static void begin_piece(struct readahead *readahead, struct range range)
{
	struct readahead_stride *stride = &readahead->stride;
	uint64_t last = stride->piece.start, step = range.start > last ? range.start - last : 0;
	uint64_t error = MAX(step, stride->step) - MIN(step, stride->step);

	if (stride->count && error <= MIN(step / 16, READAHEAD_ALIGNMENT)) {
		stride->step = (range.start - stride->origin) / ++stride->count;
	} else {
		stride->count = step && range_len(stride->piece);
		stride->origin = last;
		stride->step = step;
		stride->ahead = 0;
	}
	stride->len = range_len(stride->piece);
	stride->piece = range;
	stride->stream = readahead->latest;
}

/*
 * Follow a read that continues the latest stream. A gap as long as the piece before it starts a new
 * piece. Return: whether that is one of a stride, and so does not continue the stream after all.
 */
static bool follow_stride(struct readahead *readahead, struct range range)
{
	const struct readahead_stream *stream = &readahead->streams[readahead->latest];
	struct range *piece = &readahead->stride.piece;

	/* Readers of several streams go from one to another all the time, and leave no gaps. */
	if (readahead->stride.stream != readahead->latest) {
		if (range.start > stream->next || !stream->last_read)
			begin_piece(readahead, range);
		return false;
	}
	if (range.start < piece->end + range_len(*piece)) {
		*piece = (struct range){ MIN(piece->start, range.start),
					 MAX(piece->end, range.end) };
		return false;
	}
	begin_piece(readahead, range);
	return streams_are_striding(readahead);
}

/* The first read does not count towards the run, since it may be one large random read. */
static void begin_stream(struct readahead *readahead, struct range range)
{
	readahead->streams[readahead->latest] = (struct readahead_stream){
		.start = range.start,
		.next = range.end,
		.first_read = readahead->reads,
		.wary = readahead->unread > readahead->read / READ_PER_UNREAD,
	};
}

/*
 * Update the stream's rate each time it has read two windows. A shorter sample would overstate the
 * rate, since a whole window may have been cached already when the sample began.
 */
static void measure_rate(struct readahead_stream *stream, int64_t now)
{
	uint64_t bytes = stream->run - stream->sample_run;

	if (stream->sample_time && bytes < 2 * MAX(stream->window, REQUEST_MAX))
		return;
	if (stream->sample_time)
		stream->rate = bytes / MAX((now - stream->sample_time) / USEC, 1);
	stream->sample_run = stream->run;
	stream->sample_time = now;
}

static void extend_stream(struct readahead_stream *stream, struct range range, int64_t now)
{
	stream->run += range_len(range);
	stream->start = MIN(stream->start, range.start);
	stream->next = MAX(stream->next, range.end);
	if (stream->ceiling)
		stream->ceiling += range_len(range) / CEILING_RECOVERY;
	measure_rate(stream, now);
}

void streams_record_read(struct readahead *readahead, struct range range, int64_t now)
{
	struct readahead_stream *found = find(readahead, range);
	struct readahead_stream *stream = found ?: least_needed(readahead);

	readahead->latest = stream - readahead->streams;
	readahead->reads++;
	if (!found)
		begin_piece(readahead, range);
	if (!found || follow_stride(readahead, range))
		begin_stream(readahead, range);
	else
		extend_stream(stream, range, now);
	stream->last_read = readahead->reads;
	readahead->read += range_len(range);
	readahead->unread -= MIN(readahead->unread, range_len(range));
}

unsigned readahead_active_streams(const struct readahead *readahead)
{
	const struct readahead_stream *latest = &readahead->streams[readahead->latest];
	unsigned count = 0;

	FOR_EACH_STREAM(stream, readahead)
		count += stream_is_active(readahead, stream) &&
			 stream->next < readahead->limits.size &&
			 !(stream_is_run(latest) && stream_came_before(stream, latest));
	return count ?: streams_are_striding(readahead);
}
