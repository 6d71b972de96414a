#include "stream_table.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "chunk_pool.h"
#include "critical.h"
#include "history.h"
#include "lib/buffer.h"
#include "lib/process.h"
#include "lib/queue.h"

/*
 * We do not see close(), and have no thread of our own. So a stream that the program has abandoned
 * is reset by a later transfer, once it has been idle for STREAM_IDLE_MS.
 */
enum {
	STREAMS_MAX = 32,
	STREAM_IDLE_MS = 2000
};

LOCK_CLASS(stream_table_lock);

struct stream_entry {
	struct read_stream stream; /* while @busy, it belongs to that thread */
	bool busy GUARDED_BY(stream_table_lock);

	/* The file's version, and stream_range(), when the last transfer ended. */
	struct {
		uint64_t mount, stamp, low, high;
		int64_t used_at; /* 0 if the entry is free */
	} last GUARDED_BY(stream_table_lock);
};

static struct stream_table_lock lock = { PTHREAD_MUTEX_INITIALIZER };
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct stream_entry entries[STREAMS_MAX];
static _Atomic pid_t owner;

const char process_handles_forks_itself = true; /* in start_afresh_in_child() */

static void reset_locked(struct stream_entry *entry) REQUIRES(stream_table_lock)
{
	stream_reset(&entry->stream);
	entry->last.used_at = 0;
}

static bool continues_locked(const struct stream_entry *entry,
			     const struct stream_transfer *transfer) REQUIRES(stream_table_lock)
{
	if (!entry->last.used_at || entry->last.mount != transfer->file.mount ||
	    entry->last.stamp != transfer->file.stamp || transfer->offset < entry->last.low)
		return false;
	/*
	 * A busy stream is worth waiting for only if it has requested the transfer's first byte.
	 * Otherwise threads that read adjacent ranges would wait for the store one after the other.
	 */
	if (entry->busy)
		return transfer->offset < entry->last.high;
	/* Allow for a small gap, such as the header of a record. */
	return transfer->offset <= entry->last.high + transfer->len / 8;
}

static struct stream_entry *find_locked(const struct stream_transfer *transfer)
	REQUIRES(stream_table_lock)
{
	for (struct stream_entry *entry = entries; entry < entries + STREAMS_MAX; entry++)
		if (continues_locked(entry, transfer))
			return entry;
	return NULL;
}

/* Return: the entry that has been idle for longest, after a reset; or NULL if all are busy. */
static struct stream_entry *recycle_locked(void) REQUIRES(stream_table_lock)
{
	struct stream_entry *oldest = NULL;

	for (struct stream_entry *entry = entries; entry < entries + STREAMS_MAX; entry++)
		if (!entry->busy && (!oldest || entry->last.used_at < oldest->last.used_at))
			oldest = entry;
	if (oldest)
		reset_locked(oldest);
	return oldest;
}

static void expire_locked(void) REQUIRES(stream_table_lock)
{
	int64_t now = process_clock_ms();

	for (struct stream_entry *entry = entries; entry < entries + STREAMS_MAX; entry++)
		if (!entry->busy && entry->stream.batch &&
		    now - entry->last.used_at >= STREAM_IDLE_MS)
			reset_locked(entry);
}

static struct stream_entry *acquire(const struct stream_transfer *transfer)
{
	struct stream_entry *entry;
	LOCK_GUARD(&lock);

	while ((entry = find_locked(transfer)) && entry->busy) {
		critical_allow_fatal_signals();
		pthread_cond_wait(&released, &lock.mutex);
	}
	entry = entry ?: recycle_locked();
	if (entry)
		entry->busy = true;
	expire_locked();
	return entry;
}

static void release(struct stream_entry *entry, const struct direct_file_info *file, bool finished)
{
	LOCK_GUARD(&lock);

	entry->busy = false;
	entry->last.mount = file->mount;
	entry->last.stamp = file->stamp;
	entry->last.used_at = process_clock_ms();
	stream_range(&entry->stream, &entry->last.low, &entry->last.high);
	if (finished)
		reset_locked(entry);
	pthread_cond_broadcast(&released);
}

int stream_table_transfer(struct stream_transfer *transfer)
{
	struct stream_entry *entry = acquire(transfer);
	bool finished;
	int ret;

	if (!entry)
		return -ECANCELED;
	ret = stream_transfer(&entry->stream, transfer);
	finished = transfer->offset + transfer->done == transfer->file.size;
	release(entry, &transfer->file, finished);
	chunk_pool_trim(finished);
	if (!ret)
		history_record(transfer->history, transfer->offset, transfer->done,
			       transfer->jumped);
	return ret;
}

/*
 * We hold no lock across fork(). Another library's fork handler may wait for a thread that is in
 * read(), and that thread would then wait for us.
 *
 * So other threads may have been changing any of our state when the child got its copy. The child
 * starts afresh, and leaks the few pages of that state. It does unmap the chunks, which are large.
 */
static void start_afresh_in_child(void)
{
	chunk_pool_forget();
	buffer_forget_all();
	queue_forget_all();
	pthread_mutex_init(&process_lock.mutex, NULL);

	memset(entries, 0, sizeof(entries));
	pthread_mutex_init(&lock.mutex, NULL);
	pthread_cond_init(&released, NULL);
	owner = getpid(); /* until here, a signal handler's reads are left to the kernel */
}

void stream_table_init(void)
{
	if (pthread_atfork(NULL, NULL, start_afresh_in_child) == 0)
		owner = getpid();
}

bool stream_table_is_ours(void)
{
	return owner == getpid();
}
