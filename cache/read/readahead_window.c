#include "readahead_window.h"

#include "base/clock.h"
#include "readahead_streams.h"

/* A window is at most this many times the bytes that have been read in sequence. */
#define WINDOW_PER_RUN 8

/* The most cores that the fetches of one stream try to keep busy. */
#define STREAM_CORES_MAX 16

/* The speed that a reader is assumed to be capable of, unless it has been seen to be faster. */
#define ASSUMED_BYTES_PER_MSEC (3 * MIB)

/*
 * Data is cheaper to copy soon after it has arrived, so the window is no larger than it needs to
 * be. It is the largest of three sizes:
 *
 * - @least lets each core work on two requests.
 * - @assumed is what a reader of typical speed consumes while one GET is in flight, which matters
 * on a slow store. That speed is a guess, so this is capped at four times @least.
 * - @measured is what this reader, at its measured rate, consumes in four times the best duration
 * of a GET. If the window is what holds the reader back, this exceeds the current window. So the
 *   window grows until the reader can go no faster, or GETs take four times their best duration.
 */
uint64_t readahead_window_for(const struct readahead_limits *limits, uint64_t rate)
{
	uint64_t least = 2 * REQUEST_MAX * MIN(MAX(limits->cores, 2), STREAM_CORES_MAX);
	uint64_t assumed = MIN(limits->request_time / MSEC * ASSUMED_BYTES_PER_MSEC, 4 * least);
	uint64_t measured = 4 * rate * (limits->best_request_time / USEC);

	return MAX(least, MAX(assumed, measured));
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

		if (!stream_is_run(other) || !stream_came_before(other, stream))
			continue;
		for (count++; at && sorted[at - 1] > len; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = len;
	}
	return count ? (struct run_lengths){ sorted[(count - 1) / 2], sorted[count - 1] }
		     : (struct run_lengths){ 0 };
}

/*
 * Limit read-ahead on the guess that this run will be as long as the @expected ones. Up to their
 * median length, nothing past that length is fetched. Beyond it, the window is only as large as the
 * amount by which the run has exceeded it. Once the run is twice as long as the longest of them,
 * the guess was wrong, and the window grows by WINDOW_PER_RUN for each further byte.
 */
static void expect_length(struct readahead_stream *stream, struct run_lengths expected)
{
	uint64_t len = stream->next - stream->start;
	uint64_t excess = len - MIN(len, 2 * expected.longest);

	if (len <= expected.median)
		stream->stop = stream->start + expected.median;
	else
		stream->window =
			MIN(stream->window, MAX(len - expected.median, excess * WINDOW_PER_RUN));
}

uint64_t readahead_window_max(const struct readahead *readahead)
{
	const struct readahead_stream *stream = &readahead->streams[readahead->latest];
	uint64_t share = readahead->limits.share / MAX(readahead_active_streams(readahead), 1);

	return MIN(MIN(share, stream->ceiling ?: share),
		   readahead_window_for(&readahead->limits, stream->rate));
}

void readahead_size_window(struct readahead *readahead)
{
	struct readahead_stream *stream = &readahead->streams[readahead->latest];
	uint64_t piece = readahead->stride.len;

	stream->stop = 0;
	stream->window = 0;
	if (!stream_is_run(stream))
		return;
	stream->window = MIN(stream->run * WINDOW_PER_RUN, readahead_window_max(readahead));
	if (streams_are_striding(readahead))
		expect_length(stream, (struct run_lengths){ piece, piece });
	else if (stream->wary)
		expect_length(stream, earlier_runs(readahead, stream));
}
