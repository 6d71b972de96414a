#include "stream.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "chunk_pool.h"
#include "critical.h"
#include "lib/batch.h"
#include "lib/process.h"

enum {
	/*
	 * The window has few chunks, so that they stay in the processor's cache. It gains one for
	 * each SHORT_WAIT_MS that a transfer waits, which covers the latency of a distant store.
	 */
	DEPTH_MIN = 4,
	DEPTH_MAX = 16,
	SHORT_WAIT_MS = 8,

	AHEAD_FACTOR = 2, /* how far to read ahead, as a multiple of the run */
	PAUSE_MS = 1000,  /* how long to use the kernel after the daemon has refused a read */
};

#define FETCHING 1

struct stream_chunk {
	char *data;
	uint64_t offset;
	size_t len;
	int status;   /* FETCHING, and then 0 or a negative errno */
	bool dropped; /* it has left the window, and is freed when its read ends */
	struct stream_chunk *prev, *next;
};

static uint64_t end_of(const struct stream_chunk *chunk)
{
	return chunk->offset + chunk->len;
}

static void free_chunk(struct stream_chunk *chunk)
{
	chunk_free(chunk->data);
	free(chunk);
}

/* Record the reads that have ended, after waiting up to @timeout_ms for the first. */
static void collect(struct read_stream *stream, int timeout_ms)
{
	struct s3rdmafs_completion ended;

	for (; stream->batch && s3rdmafs_batch_wait(stream->batch, &ended, 1, timeout_ms);
	     timeout_ms = 0) {
		struct stream_chunk *chunk = (struct stream_chunk *)(uintptr_t)ended.tag;

		if (chunk->dropped)
			free_chunk(chunk);
		else if (ended.result == (int64_t)chunk->len)
			chunk->status = 0;
		else if (ended.result >= 0 || ended.result == -ENOMEM)
			chunk->status = -ECANCELED;
		else
			chunk->status = ended.result;
	}
}

static void drop_before(struct read_stream *stream, uint64_t offset)
{
	while (stream->window && end_of(stream->window) <= offset) {
		struct stream_chunk *chunk = stream->window;

		DL_DELETE(stream->window, chunk);
		stream->length--;
		chunk->dropped = true;
		if (chunk->status != FETCHING)
			free_chunk(chunk);
	}
}

static void drop_window(struct read_stream *stream)
{
	drop_before(stream, UINT64_MAX);
}

/* Return: whether the read has started. */
static bool append_chunk(struct read_stream *stream, const struct stream_transfer *transfer,
			 uint64_t offset, size_t len)
{
	struct stream_chunk *chunk = malloc(sizeof(*chunk));

	if (!chunk)
		return false;
	*chunk = (struct stream_chunk){
		.data = chunk_alloc(), .offset = offset, .len = len, .status = FETCHING
	};
	if (!chunk->data) {
		free(chunk);
		return false;
	}
	if (batch_add_speculative(stream->batch, transfer->fd, chunk->data, len, offset,
				  (uintptr_t)chunk, &transfer->file)) {
		free_chunk(chunk);
		return false;
	}
	DL_APPEND(stream->window, chunk);
	stream->length++;
	return true;
}

/*
 * Drop the chunks that the transfer has passed, and start reading new ones. Chunks begin and end on
 * page boundaries, since RDMA can write only whole pages and the daemon would copy the rest.
 */
static void advance(struct read_stream *stream, const struct stream_transfer *transfer)
{
	uint64_t at = transfer->offset + transfer->done, end = transfer->offset + transfer->len;
	uint64_t goal = MIN(end + AHEAD_FACTOR * stream->run, transfer->file.size);

	drop_before(stream, at);
	/* An error of read-ahead may be long past, so the program gets a new attempt. */
	if (stream->window && stream->window->status < 0)
		drop_window(stream);
	while (at < goal && stream->length < DEPTH_MIN + stream->extra_depth) {
		uint64_t start = stream->window ? end_of(stream->window->prev)
						: align_down(at, getpagesize());
		uint64_t len = MIN(MAX(end - MIN(start, end), stream->run), CHUNK_SIZE);

		len = MIN(align_up(len, getpagesize()), transfer->file.size - start);
		if (start >= goal || !append_chunk(stream, transfer, start, len))
			return;
	}
}

/* Return: the outcome of the first chunk's read. */
static int await_first(struct read_stream *stream)
{
	int64_t start = process_clock_ms(), waited = 0;

	while (stream->window->status == FETCHING) {
		if (waited >= SHORT_WAIT_MS)
			critical_allow_fatal_signals();
		collect(stream, waited < SHORT_WAIT_MS ? SHORT_WAIT_MS : -1);
		waited = process_clock_ms() - start;
	}
	stream->extra_depth =
		MIN(stream->extra_depth + waited / SHORT_WAIT_MS, DEPTH_MAX - DEPTH_MIN);
	return stream->window->status;
}

/*
 * Update the length of the sequential run, which sets how far we read ahead. Each byte that is
 * read lengthens it by one, and each byte that is skipped shortens it by two. So a program that
 * skips much gets no read-ahead. Threads that share a descriptor still do: they arrive a little out
 * of order, but the late ones read what the early ones have skipped.
 */
static void note_access(struct read_stream *stream, struct stream_transfer *transfer)
{
	uint64_t skipped = transfer->offset - MIN(stream->next, transfer->offset);

	/*
	 * A short gap counts as a jump. The program has probably read it through the kernel, and
	 * has waited for the store there, whatever we had read ahead.
	 */
	transfer->jumped = !stream->next || (skipped && skipped < DIRECT_READ_MIN);
	if (stream->next) {
		stream->run = MIN(stream->run + transfer->len, DEPTH_MAX * CHUNK_SIZE);
		stream->run -= MIN(stream->run, 2 * skipped);
	}
	stream->next = MAX(stream->next, transfer->offset + transfer->len);
}

static int deliver_all(struct read_stream *stream, struct stream_transfer *transfer)
{
	/* A huge transfer takes long even if it never has to wait. */
	if (transfer->len > CHUNK_SIZE)
		critical_allow_fatal_signals();
	advance(stream, transfer);
	while (transfer->done < transfer->len) {
		const struct stream_chunk *chunk = stream->window;
		int ret = chunk ? await_first(stream) : -ECANCELED;
		size_t skip, len;
		ssize_t taken;

		if (ret)
			return ret;
		skip = transfer->offset + transfer->done - chunk->offset;
		len = MIN(chunk->len - skip, transfer->len - transfer->done);
		taken = transfer->deliver(transfer, chunk->data + skip, len);
		if (taken < 0)
			return taken;
		transfer->done += taken;
		if ((size_t)taken < len) {
			stream->next = transfer->offset + transfer->done;
			return 0;
		}
		advance(stream, transfer);
	}
	return 0;
}

int stream_transfer(struct read_stream *stream, struct stream_transfer *transfer)
{
	int ret;

	note_access(stream, transfer);
	if (process_clock_ms() < stream->paused_until ||
	    (!stream->batch && s3rdmafs_batch_create(&stream->batch)))
		return -ECANCELED;
	collect(stream, 0);
	ret = deliver_all(stream, transfer);
	if (ret == -ECANCELED)
		stream->paused_until = process_clock_ms() + PAUSE_MS;
	if (ret || (!stream->run && transfer->done == transfer->len))
		drop_window(stream);
	return ret;
}

void stream_range(const struct read_stream *stream, uint64_t *low, uint64_t *high)
{
	*low = stream->window ? stream->window->offset : stream->next;
	*high = stream->window ? end_of(stream->window->prev) : stream->next;
}

void stream_reset(struct read_stream *stream)
{
	drop_window(stream);
	collect(stream, 0);
	*stream = (struct read_stream){ .batch = stream->batch };
}
