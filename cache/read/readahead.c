#include "readahead.h"

#include "base/clock.h"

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

/* The speed that a reader is assumed to be capable of, unless it has been seen to be faster. */
#define ASSUMED_BYTES_PER_MSEC (3 * MIB)

/* Smaller gaps are not worth a request for each piece, and are read through. */
#define STRIDE_GAP_MIN (2 * READAHEAD_ALIGNMENT)

enum {
	/* A stream counts as abandoned once its reader has made this many reads elsewhere. */
	IDLE_READS = 4 * READAHEAD_STREAMS,

	/* A reader is wary while it has left more than one byte unread for this many read. */
	READ_PER_UNREAD = 4,

	/* A window that had to shrink grows back by one byte for this many that are read. */
	CEILING_RECOVERY = 8,

	/* The most pieces that are fetched ahead along a stride. */
	STRIDE_DEPTH_MAX = 64,

	/* The most cores that the fetches of one stream try to keep busy. */
	STREAM_CORES_MAX = 16,
};

#define FOR_EACH_STREAM(stream, readahead)                                                         \
	for (__auto_type(stream) = (readahead)->streams;                                           \
	     (stream) < (readahead)->streams + READAHEAD_STREAMS; (stream)++)

/*
 * Data is cheaper to copy soon after it has arrived, so do not read further ahead than necessary.
 * The least is two requests for each core. A slow store needs what the reader consumes while one
 * GET is in flight, and on a mere assumption about the reader it gets up to four times the least.
 *
 * Beyond that the window follows the measured rate. While the window is what limits that rate, each
 * measurement raises it, until the reader can go no faster or GETs take four times their best time.
 */
uint64_t readahead_window_for(const struct readahead_limits *limits, uint64_t rate)
{
	uint64_t least = 2 * REQUEST_MAX * MIN(MAX(limits->cores, 2), STREAM_CORES_MAX);
	uint64_t assumed = MIN(limits->request_time / MSEC * ASSUMED_BYTES_PER_MSEC, 4 * least);
	uint64_t measured = 4 * rate * (limits->best_request_time / USEC);

	return MAX(least, MAX(assumed, measured));
}

static bool is_run(const struct readahead_stream *stream)
{
	return stream->run >= RUN_MIN;
}

static bool is_active(const struct readahead *readahead, const struct readahead_stream *stream)
{
	return is_run(stream) && readahead->reads - stream->last_read < IDLE_READS;
}

/* Whether @other has not been read from since @stream began, and so has probably ended. */
static bool came_before(const struct readahead_stream *other, const struct readahead_stream *stream)
{
	return other->last_read < stream->first_read;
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
		if (is_active(readahead, stream) != is_active(readahead, least)
			    ? is_active(readahead, least)
			    : stream->last_read < least->last_read)
			least = stream;
	return least;
}

/* Whether the latest read belongs to a piece of a stride that has been seen twice. */
static bool is_striding(const struct readahead *readahead)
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
	return is_striding(readahead);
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

/* A lap is two windows long, since one window may have been waiting for the reader already. */
static void measure_rate(struct readahead_stream *stream, int64_t now)
{
	uint64_t bytes = stream->run - stream->lap_run;

	if (stream->lap_time && bytes < 2 * MAX(stream->window, REQUEST_MAX))
		return;
	if (stream->lap_time)
		stream->rate = bytes / MAX((now - stream->lap_time) / USEC, 1);
	stream->lap_run = stream->run;
	stream->lap_time = now;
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

struct run_lengths {
	uint64_t median, longest; /* both are 0 if there were no runs */
};

static struct run_lengths earlier_runs(const struct readahead *readahead,
				       const struct readahead_stream *stream)
{
	uint64_t sorted[READAHEAD_STREAMS];
	unsigned count = 0;

	FOR_EACH_STREAM(other, readahead) {
		uint64_t len = other->next - other->start;
		unsigned at = count;

		if (!is_run(other) || !came_before(other, stream))
			continue;
		for (count++; at && sorted[at - 1] > len; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = len;
	}
	return count ? (struct run_lengths){ sorted[(count - 1) / 2], sorted[count - 1] }
		     : (struct run_lengths){ 0 };
}

/*
 * Read ahead only to where the run is expected to end. If it goes on, the window is what has been
 * read beyond that. It grows at the full pace again once the run is unlike any of the others.
 */
static void expect_length(struct readahead_stream *stream, struct run_lengths expected)
{
	uint64_t len = stream->next - stream->start;
	uint64_t unlike = len - MIN(len, 2 * expected.longest);

	if (len <= expected.median)
		stream->stop = stream->start + expected.median;
	else
		stream->window =
			MIN(stream->window, MAX(len - expected.median, unlike * WINDOW_PER_RUN));
}

unsigned readahead_active_streams(const struct readahead *readahead)
{
	const struct readahead_stream *latest = &readahead->streams[readahead->latest];
	unsigned count = 0;

	FOR_EACH_STREAM(stream, readahead)
		count += is_active(readahead, stream) && stream->next < readahead->limits.size &&
			 !(is_run(latest) && came_before(stream, latest));
	return count ?: is_striding(readahead);
}

static uint64_t window_max(const struct readahead *readahead, const struct readahead_stream *stream)
{
	uint64_t share = readahead->limits.share / MAX(readahead_active_streams(readahead), 1);

	return MIN(MIN(share, stream->ceiling ?: share),
		   readahead_window_for(&readahead->limits, stream->rate));
}

static void size_window(struct readahead *readahead, struct readahead_stream *stream)
{
	uint64_t piece = readahead->stride.len;

	stream->stop = 0;
	stream->window = 0;
	if (!is_run(stream))
		return;
	stream->window = MIN(stream->run * WINDOW_PER_RUN, window_max(readahead, stream));
	if (is_striding(readahead))
		expect_length(stream, (struct run_lengths){ piece, piece });
	else if (stream->wary)
		expect_length(stream, earlier_runs(readahead, stream));
}

void readahead_record_read(struct readahead *readahead, struct range range, int64_t now)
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
	size_window(readahead, stream);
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
		if (other != &readahead->streams[readahead->latest] && is_run(other) &&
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
		if (is_run(later) && later->start > start)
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
	uint64_t room = window_max(readahead, &readahead->streams[readahead->latest]) / 2;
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

	return range_len(request.range) || !is_striding(readahead) ? request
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

struct range readahead_consumed(const struct readahead *readahead)
{
	const struct readahead_stream *stream = &readahead->streams[readahead->latest];

	if (!is_run(stream) || stream->next - stream->start <= REORDER_SLACK)
		return (struct range){ 0, 0 };
	return (struct range){ align_down(stream->start, alignment(readahead)),
			       stream->next - REORDER_SLACK };
}
