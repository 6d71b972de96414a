/*
 * A read is handed to the daemon in "pieces". We offer what is left of the read, and the daemon
 * takes as much as suits one request to the store. Whatever it refuses, we read with pread().
 */
#include "batch.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "buffer.h"
#include "file_info.h"
#include "process.h"
#include "queue.h"

#define PIECES_IN_FLIGHT 64

struct batch_read {
	int fd;
	char *data;
	size_t len; /* shrinks once the end of the file is known */
	uint64_t offset, tag;
	bool speculative; /* see batch_add_speculative() */

	struct direct_file_info file;
	size_t started;	 /* the bytes before this have been read, or belong to pieces */
	unsigned pieces; /* in flight */
	bool waiting;	 /* it is on the batch's list of that name */
	int error;
	STAILQ_ENTRY(batch_read) link;
};

struct batch_piece {
	struct batch_read *read;

	/*
	 * The piece has to fill the read's bytes from @start to @end. The daemon is at work on the
	 * first @len of them, which is all of them unless the piece is being repeated.
	 */
	size_t start, end, len;

	bool by_token;
	struct queue_slot slot;
};

struct s3rdmafs_batch {
	STAILQ_HEAD(, batch_read) waiting; /* reads that have not been started in full */
	STAILQ_HEAD(, batch_read) completed;
	uint64_t started; /* the bytes of all pieces so far */
	uint32_t wake_bits;
	unsigned count;
	struct batch_piece pieces[PIECES_IN_FLIGHT];
};

/* A thread that was cancelled in pread() would leave its batch half updated, and in flight. */
static ssize_t pread_uncancelled(int fd, void *data, size_t len, uint64_t offset)
{
	int cancel_state;
	ssize_t got;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	do
		got = pread(fd, data, len, offset);
	while (got < 0 && errno == EINTR);
	got = got < 0 ? -errno : got;
	pthread_setcancelstate(cancel_state, NULL);
	return got;
}

static void read_through_kernel(struct batch_read *read, size_t start, size_t end)
{
	ssize_t got;

	if (read->speculative && !read->error)
		read->error = -ECANCELED;
	if (read->error)
		return;
	do {
		got = pread_uncancelled(read->fd, read->data + start, end - start,
					read->offset + start);
		start += MAX(got, 0);
	} while (got > 0 && start < end);
	if (got < 0)
		read->error = got;
	else if (got == 0)
		read->len = MIN(read->len, start);
}

/* Offer the daemon the piece's range. Return: whether it has taken some of it. */
static bool submit(struct s3rdmafs_batch *batch, struct batch_piece *piece, bool by_token)
{
	const struct batch_read *read = piece->read;
	struct direct_read_args args = { .mount = read->file.mount,
					 .stamp = read->file.stamp,
					 .offset = read->offset + piece->start,
					 .wake_bits = batch->wake_bits,
					 .by_token = by_token };
	struct buffer_window window;

	if (buffer_expose(read->data + piece->start, piece->end - piece->start, read->file.pins,
			  &window) ||
	    queue_take_slot(&args, &piece->slot))
		return false;
	args.buffer = window.segment;
	args.buffer_offset = window.offset;
	args.len = window.len;
	/* The daemon begins a read only after its answer has been delivered. */
	if (ioctl(read->fd, DIRECT_READ_IOCTL, &args)) {
		queue_release_slot(&piece->slot);
		return false;
	}
	piece->len = MIN(args.len, window.len);
	piece->by_token = args.by_token;
	return true;
}

/* Return: whether the read can go by the direct path. */
static bool choose_path(struct batch_read *read)
{
	int ret = buffer_claim(read->data, read->len);

	if (ret == -ENOMEM)
		read->error = ret;
	if (ret || !read->len || read->offset > INT64_MAX ||
	    (!read->speculative && file_info_query(read->fd, &read->file)))
		return false;
	/* The kernel finds out whether another node has appended to the file. */
	if (!read->speculative && read->offset >= read->file.size)
		return false;
	read->len = MIN(read->len, read->file.size - MIN(read->offset, read->file.size));
	return true;
}

/* The first pieces of a batch are small, so that a modest read still runs in parallel. */
static size_t offer_size(const struct s3rdmafs_batch *batch)
{
	return batch->started < 16 * DIRECT_PIECE ? DIRECT_PIECE : DIRECT_PIECE_MAX;
}

/* Start the next piece of @read, or else read that much here. */
static void start_piece(struct s3rdmafs_batch *batch, struct batch_read *read)
{
	struct batch_piece *piece = &batch->pieces[batch->count];

	if (!read->started && !choose_path(read)) {
		read_through_kernel(read, 0, read->len);
		read->started = read->len;
	}
	if (read->started == read->len)
		return;
	*piece = (struct batch_piece){ .read = read,
				       .start = read->started,
				       .end = MIN(read->len, read->started + offer_size(batch)) };
	if (submit(batch, piece, true)) {
		piece->end = piece->start + piece->len;
		read->pieces++;
		batch->count++;
		batch->started += piece->len;
	} else {
		read_through_kernel(read, piece->start, piece->end);
	}
	read->started = piece->end;
}

static void complete_if_idle(struct s3rdmafs_batch *batch, struct batch_read *read)
{
	if (!read->waiting && !read->pieces)
		STAILQ_INSERT_TAIL(&batch->completed, read, link);
}

static void start_waiting(struct s3rdmafs_batch *batch)
{
	while (!STAILQ_EMPTY(&batch->waiting) && batch->count < PIECES_IN_FLIGHT) {
		struct batch_read *read = STAILQ_FIRST(&batch->waiting);

		if (!read->error && (!read->started || read->started < read->len))
			start_piece(batch, read);
		if (!read->error && read->started < read->len)
			continue;
		STAILQ_REMOVE_HEAD(&batch->waiting, link);
		read->waiting = false;
		complete_if_idle(batch, read);
	}
}

/*
 * The piece's read has ended without an outcome that we can trust. If it had a token, the server
 * may still write to its pages, even if the daemon has died.
 */
static int shut_out_late_transfer(const struct batch_piece *piece)
{
	char *data = piece->read->data + piece->start;

	return buffer_claim(data, piece->len)
		       ?: piece->by_token ? buffer_fence(data, piece->len)
					  : 0;
}

/* Act on the @status that the daemon has reported. Return: whether the piece is in flight again. */
static bool settle(struct s3rdmafs_batch *batch, struct batch_piece *piece, int status)
{
	struct batch_read *read = piece->read;
	/*
	 * These may not apply to a plain read: the mount may have replaced the version itself, by a
	 * rename or a commit, or may just be short of memory or shutting down.
	 */
	bool ask_kernel = status == -ESTALE || status == -ECANCELED || status == -ENOMEM;
	int error = ask_kernel ? 0 : MIN(status, 0);

	if (piece->by_token && (status == DIRECT_DONE || status == DIRECT_EXPOSED))
		queue_note_token(&piece->slot, status == DIRECT_DONE);
	queue_release_slot(&piece->slot);
	if (status == DIRECT_DONE)
		piece->start += piece->len;
	else if (status > 0)
		error = shut_out_late_transfer(piece);
	read->error = read->error ?: error;
	if (read->error || piece->start == piece->end)
		return false;
	if (!ask_kernel && status != QUEUE_LOST && submit(batch, piece, false))
		return true;
	read_through_kernel(read, piece->start, piece->end);
	return false;
}

/* Return: whether any piece had ended. Those that remain keep their order. */
static bool reap(struct s3rdmafs_batch *batch)
{
	unsigned kept = 0;
	bool any = false;

	for (unsigned i = 0; i < batch->count; i++) {
		struct batch_piece *piece = &batch->pieces[i];
		int status = queue_status(&piece->slot);

		any |= status != DIRECT_PENDING;
		if (status == DIRECT_PENDING || settle(batch, piece, status)) {
			batch->pieces[kept++] = *piece;
			continue;
		}
		piece->read->pieces--;
		complete_if_idle(batch, piece->read);
	}
	batch->count = kept;
	return any;
}

/*
 * Wait for a piece to end, and start more. A futex can wait on only one mount's queue, so pieces on
 * other mounts are noticed when the oldest ends or is checked.
 */
static void progress(struct s3rdmafs_batch *batch, int64_t deadline)
{
	uint32_t seen = queue_completions(&batch->pieces[0].slot);

	if (!reap(batch) && process_clock_ms() < deadline)
		queue_wait(&batch->pieces[0].slot, seen, batch->wake_bits, deadline);
	start_waiting(batch);
}

static void init(struct s3rdmafs_batch *batch)
{
	static atomic_uint batches;

	*batch = (struct s3rdmafs_batch){ .wake_bits = 1u << batches++ % 32 };
	STAILQ_INIT(&batch->waiting);
	STAILQ_INIT(&batch->completed);
}

static void enqueue(struct s3rdmafs_batch *batch, struct batch_read *read)
{
	read->waiting = true;
	STAILQ_INSERT_TAIL(&batch->waiting, read, link);
	reap(batch);
	start_waiting(batch);
}

static void drain(struct s3rdmafs_batch *batch)
{
	while (batch->count)
		progress(batch, INT64_MAX);
}

static int64_t result_of(const struct batch_read *read)
{
	return read->error ? read->error : (int64_t)read->len;
}

ssize_t s3rdmafs_pread(int fd, void *data, size_t len, uint64_t offset)
{
	struct batch_read read = { .fd = fd, .data = data, .len = len, .offset = offset };
	struct s3rdmafs_batch batch;

	/* The kernel reads ahead, which is worth more to small reads than a copy saved. */
	if (len < DIRECT_READ_MIN) {
		read.error = buffer_claim(data, len) == -ENOMEM ? -ENOMEM : 0;
		read_through_kernel(&read, 0, len);
		return result_of(&read);
	}
	init(&batch);
	enqueue(&batch, &read);
	drain(&batch);
	return result_of(&read);
}

int s3rdmafs_batch_create(struct s3rdmafs_batch **out)
{
	struct s3rdmafs_batch *batch = malloc(sizeof(*batch));

	if (!batch)
		return -ENOMEM;
	init(batch);
	*out = batch;
	return 0;
}

int batch_add_speculative(struct s3rdmafs_batch *batch, int fd, void *data, size_t len,
			  uint64_t offset, uint64_t tag, const struct direct_file_info *file)
{
	struct batch_read *read = malloc(sizeof(*read));

	if (!read)
		return -ENOMEM;
	*read = (struct batch_read){
		.fd = fd, .data = data, .len = len, .offset = offset, .tag = tag
	};
	if (file) {
		read->speculative = true;
		read->file = *file;
	}
	enqueue(batch, read);
	return 0;
}

int s3rdmafs_batch_add(struct s3rdmafs_batch *batch, int fd, void *data, size_t len,
		       uint64_t offset, uint64_t tag)
{
	return batch_add_speculative(batch, fd, data, len, offset, tag, NULL);
}

unsigned s3rdmafs_batch_wait(struct s3rdmafs_batch *batch, struct s3rdmafs_completion *out,
			     unsigned max, int timeout_ms)
{
	int64_t deadline = timeout_ms < 0 ? INT64_MAX : process_clock_ms() + timeout_ms;
	unsigned count = 0;

	reap(batch);
	start_waiting(batch);
	while (batch->count && STAILQ_EMPTY(&batch->completed) && process_clock_ms() < deadline)
		progress(batch, deadline);
	for (; count < max && !STAILQ_EMPTY(&batch->completed); count++) {
		struct batch_read *read = STAILQ_FIRST(&batch->completed);

		out[count] = (struct s3rdmafs_completion){ read->tag, result_of(read) };
		STAILQ_REMOVE_HEAD(&batch->completed, link);
		free(read);
	}
	return count;
}

void s3rdmafs_batch_destroy(struct s3rdmafs_batch *batch)
{
	struct batch_read *read;

	if (!batch)
		return;
	STAILQ_FOREACH(read, &batch->waiting, link)
		read->error = -ECANCELED;
	for (unsigned i = 0; i < batch->count; i++) {
		batch->pieces[i].read->error = -ECANCELED;
		queue_cancel(&batch->pieces[i].slot);
	}
	drain(batch);
	while ((read = STAILQ_FIRST(&batch->completed))) {
		STAILQ_REMOVE_HEAD(&batch->completed, link);
		free(read);
	}
	free(batch);
}
