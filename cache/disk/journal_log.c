#include "journal_log.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "io_batch.h"
#include "journal_dir.h"
#include "journal_record.h"
#include "space_limit.h"

#define RESERVE_STEP (256 * KIB) /* space is reserved ahead, as that takes a lock on a file */
#define VERIFY_STEP (64 * KIB)

LOCK_CLASS(journal_log_lock);

struct journal_segment {
	uint64_t number;
	struct io_file file;
	atomic_uint holds;

	uint64_t first GUARDED_BY(journal_log_lock); /* the sequence number of its first record */
	uint64_t size GUARDED_BY(journal_log_lock);
	uint64_t reserved GUARDED_BY(journal_log_lock);
	struct journal_segment *next;
};

struct journal_log {
	struct disk *disk;
	int dir;
	uint64_t segment_size;
	_Atomic uint64_t size;	 /* of all segments */
	_Atomic uint64_t synced; /* the last sequence number that is known to be on the disk */

	struct journal_log_lock lock;				       /* held across I/O */
	struct journal_segment *segments GUARDED_BY(journal_log_lock); /* the oldest first */
	struct journal_segment *newest GUARDED_BY(journal_log_lock);
	uint64_t sequence GUARDED_BY(journal_log_lock); /* of the last record */
	uint64_t last_number GUARDED_BY(journal_log_lock);
};

static void reserve_regardless(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);

	accounting_add_reserved(&disk->accounting, RESERVE_UNSAVED, (int64_t)bytes);
}

static int add_segment_locked(struct journal_log *log, uint64_t number, int flags)
	REQUIRES(journal_log_lock)
{
	struct journal_segment *segment = calloc(1, sizeof(*segment));
	int fd = segment ? openat(log->dir, journal_file_name(number).text,
				  flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600)
			 : -1;
	struct stat st;

	if (fd < 0 || fstat(fd, &st)) {
		int ret = err_negative(-errno);

		if (fd >= 0)
			close(fd);
		free(segment);
		return ret;
	}
	segment->number = log->last_number = number;
	segment->file = (struct io_file){ fd, -1 };
	segment->first = log->sequence + 1;
	segment->size = segment->reserved = st.st_size;
	if (segment->size)
		reserve_regardless(log->disk, segment->size);
	log->size += segment->size;
	*(log->newest ? &log->newest->next : &log->segments) = segment;
	log->newest = segment;
	return 0;
}

static void close_oldest_locked(struct journal_log *log) REQUIRES(journal_log_lock)
{
	struct journal_segment *segment = log->segments;

	log->segments = segment->next;
	if (!log->segments)
		log->newest = NULL;
	io_file_close(&segment->file);
	space_unreserve(log->disk, RESERVE_UNSAVED, segment->reserved);
	log->size -= segment->size;
	free(segment);
}

static int open_segments(struct journal_log *log)
{
	LOCK_GUARD(&log->lock);
	struct dirent **entries = NULL;
	int count = journal_dir_list(log->dir, &entries), ret = MIN(count, 0);

	for (int i = 0; i < count && !ret; i++)
		ret = add_segment_locked(log, journal_file_number(entries[i]), 0);
	journal_dir_free_list(entries, count);
	return ret;
}

int journal_log_open(struct disk *disk, bool create, uint64_t segment_size,
		     struct journal_log **out, struct err *err)
{
	struct journal_log *log = calloc(1, sizeof(*log));
	int ret;

	if (!log)
		return err_nomem(err);
	log->disk = disk;
	log->segment_size = segment_size;
	pthread_mutex_init(&log->lock.mutex, NULL);
	log->dir = journal_dir_take(disk, create);
	ret = log->dir < 0 ? log->dir : open_segments(log);
	if (ret) {
		journal_log_close(log);
		return err_set(err, ret, "cannot open the journal in %s: %s", disk->config.dir,
			       strerror(-ret));
	}
	*out = log;
	return 0;
}

void journal_log_close(struct journal_log *log)
{
	LOCK(&log->lock);
	while (log->segments)
		close_oldest_locked(log);
	UNLOCK(&log->lock);
	if (log->dir >= 0)
		close(log->dir);
	pthread_mutex_destroy(&log->lock.mutex);
	free(log);
}

struct log_replay {
	journal_visitor *visit;
	void *context;
	uint64_t first, last; /* the sequence numbers that have been seen; 0 before the first */
	uint64_t oldest;      /* what the last record says of that */
	bool gap;
	uint64_t end; /* of the last record in the segment that is being read */
};

static int replay_record(struct log_replay *replay, struct journal_segment *segment,
			 const struct record_head *head, struct journal_record *record)
{
	record->data.segment = segment;
	replay->gap |= replay->last && record->sequence != replay->last + 1;
	replay->first = replay->first ?: record->sequence;
	replay->last = record->sequence;
	replay->oldest = head->oldest;
	replay->end = record->data.offset + record->data.len;
	return replay->visit(replay->context, record);
}

/* Past a damaged record, the next one is found by its magic number. */
static int replay_segment(struct log_replay *replay, struct journal_segment *segment, uint64_t size)
{
	char *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, segment->file.fd, 0) : NULL;
	struct record_head head = { .segment = segment->number };
	int ret = bytes == MAP_FAILED ? err_negative(-errno) : 0;

	replay->end = 0;
	while (!ret && head.offset < size) {
		struct journal_record record = { 0 };

		ret = record_decode(bytes, size, &head, &record);
		if (ret == -EBADMSG) {
			const char *next = memmem(bytes + head.offset + 1, size - head.offset - 1,
						  JOURNAL_MAGIC, strlen(JOURNAL_MAGIC));

			head.offset = next ? (uint64_t)(next - bytes) : size;
			ret = 0;
		} else if (!ret) {
			ret = replay_record(replay, segment, &head, &record);
			head.offset = replay->end;
		}
		fields_free(&record.fields);
	}
	if (bytes && bytes != MAP_FAILED)
		munmap(bytes, size);
	return ret;
}

/* A segment is flushed before the next is begun, so only the newest can end in a torn record. */
int journal_log_replay(struct journal_log *log, journal_visitor *visit, void *context,
		       bool *damaged)
{
	struct log_replay replay = { .visit = visit, .context = context };
	struct journal_segment *newest;

	ASSUME_LOCKED(&log->lock); /* no other thread has the log yet, and @visit may use it */
	for (struct journal_segment *each = log->segments; each; each = each->next) {
		int ret;

		each->first = replay.last ? replay.last + 1 : 0;
		ret = replay_segment(&replay, each, each->size);
		if (ret)
			return ret;
		each->first = each->first ?: replay.first ?: 1;
		replay.gap |= each->next && replay.end < each->size;
	}
	log->sequence = replay.last;
	*damaged = replay.gap || replay.first > replay.oldest;
	newest = log->newest;
	if (!newest || replay.end == newest->size)
		return 0;
	log_warn("the journal ends in a record that is incomplete or damaged, which is dropped");
	log->size -= newest->size - replay.end;
	newest->size = replay.end;
	return ftruncate(newest->file.fd, (off_t)replay.end) ? err_negative(-errno) : 0;
}

static int begin_segment_locked(struct journal_log *log) REQUIRES(journal_log_lock)
{
	const struct journal_segment *newest = log->newest;

	if (newest && fdatasync(newest->file.fd))
		return err_negative(-errno);
	return add_segment_locked(log, log->last_number + 1, O_CREAT | O_EXCL)
		       ?: fsync(log->dir) ? err_negative(-errno)
					  : 0;
}

static int reserve_locked(struct journal_log *log, struct journal_segment *segment, uint64_t len,
			  bool essential) REQUIRES(journal_log_lock)
{
	uint64_t wanted = align_up(segment->size + len, RESERVE_STEP);

	if (wanted <= segment->reserved)
		return 0;
	if (space_reserve(log->disk, RESERVE_UNSAVED, wanted - segment->reserved)) {
		if (!essential)
			return -ENOSPC;
		reserve_regardless(log->disk, wanted - segment->reserved);
	}
	segment->reserved = wanted;
	return 0;
}

struct record_write {
	const struct io_file *file;
	uint64_t offset;
	struct strbuf head;
	const char *data;
	size_t len;
};

static int write_record(void *arg)
{
	const struct record_write *write = arg;

	return io_write(write->file, write->offset, write->head.data, write->head.len)
		       ?: io_write(write->file, write->offset + write->head.len, write->data,
				   write->len);
}

static int append_locked(struct journal_log *log, struct journal_record *record, const void *data,
			 bool essential, uint64_t oldest) REQUIRES(journal_log_lock)
{
	struct journal_segment *segment = log->newest;
	struct record_head head = { segment->number, segment->size, oldest, 0 };
	struct record_write write = { &segment->file, segment->size, .data = data,
				      .len = record->data.len };
	int ret;

	record->sequence = log->sequence + 1;
	ret = record_encode(record, &head, &write.head)
		      ?: reserve_locked(log, segment, head.len + write.len, essential)
			 ?: space_retry_while_full(log->disk, head.len + write.len, write_record,
						   &write);
	strbuf_free(&write.head);
	if (ret) {
		if (ftruncate(segment->file.fd, (off_t)segment->size))
			log_error("cannot shorten the journal: %s", strerror(errno));
		return ret;
	}
	record->data.segment = segment;
	record->data.offset = segment->size + head.len;
	segment->size += head.len + write.len;
	log->size += head.len + write.len;
	log->sequence++;
	return 0;
}

int journal_log_append(struct journal_log *log, struct journal_record *record, const void *data,
		       bool essential)
{
	LOCK_GUARD(&log->lock);
	const struct journal_segment *newest = log->newest;
	int ret = newest && newest->size < log->segment_size ? 0 : begin_segment_locked(log);

	if (!ret)
		ret = append_locked(log, record, data, essential, log->segments->first);
	if (!ret)
		journal_extent_hold(&record->data);
	return ret;
}

/* Appending goes on during the flush. */
int journal_log_sync(struct journal_log *log, uint64_t sequence)
{
	struct journal_extent newest;
	uint64_t last;
	int ret;

	if (log->synced >= sequence)
		return 0;
	LOCK(&log->lock);
	last = log->sequence;
	newest.segment = log->synced < last ? log->newest : NULL;
	journal_extent_hold(&newest);
	UNLOCK(&log->lock);
	ret = newest.segment && fdatasync(journal_extent_fd(&newest)) ? err_negative(-errno) : 0;
	journal_extent_release(&newest);
	if (!ret)
		log->synced = last;
	return ret;
}

/*
 * An empty record first notes where the log now starts, so that a replay can tell a trimmed segment
 * from a lost one. Flushing that record also flushes whatever has made the old ones needless.
 */
int journal_log_trim(struct journal_log *log, bool all)
{
	LOCK_GUARD(&log->lock);
	struct journal_segment *newest = log->newest, *keep = log->segments;
	bool noted;

	while (keep && !keep->holds && (keep->next || all))
		keep = keep->next;
	if (keep == log->segments)
		return 0;
	noted = log->segments != newest &&
		!append_locked(log, &(struct journal_record){ 0 }, NULL, true,
			       (keep ?: newest)->first) &&
		!fdatasync(newest->file.fd);
	while (log->segments != keep && (noted || !keep)) {
		if (unlinkat(log->dir, journal_file_name(log->segments->number).text, 0) &&
		    errno != ENOENT)
			return err_negative(-errno);
		fsync(log->dir);
		close_oldest_locked(log);
	}
	return 0;
}

uint64_t journal_log_size(const struct journal_log *log)
{
	return log->size;
}

uint64_t journal_segment_number(const struct journal_segment *segment)
{
	return segment->number;
}

struct journal_segment *journal_log_find(struct journal_log *log, uint64_t number)
{
	LOCK_GUARD(&log->lock);
	struct journal_segment *segment;

	LL_SEARCH_SCALAR(log->segments, segment, number, number);
	return segment;
}

void journal_extent_hold(const struct journal_extent *extent)
{
	if (extent->segment)
		extent->segment->holds++;
}

void journal_extent_release(const struct journal_extent *extent)
{
	if (extent->segment)
		extent->segment->holds--;
}

int journal_extent_fd(const struct journal_extent *extent)
{
	return extent->segment ? extent->segment->file.fd : -1;
}

int journal_extent_read(const struct journal_extent *extent, uint64_t off, size_t len, char *out)
{
	uint64_t start = extent->offset + off;
	struct io_op op = { .piece = { { start, start + len }, out, NULL } };

	if (!extent->segment)
		return -EBADMSG;
	op.file = &extent->segment->file;
	return io_run(NULL, IO_READ, &op, 1) ?: op.done == len ? 0 : -EBADMSG;
}

int journal_extent_verify(const struct journal_extent *extent)
{
	char *piece = malloc(VERIFY_STEP);
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	uint32_t crc;
	int ret = piece ? checksum_start(&sum, CHECKSUM_CRC32C) : -ENOMEM;

	if (ret) {
		free(piece);
		return ret;
	}
	for (uint64_t off = 0; off < extent->len && !ret; off += VERIFY_STEP) {
		size_t len = MIN(VERIFY_STEP, extent->len - off);

		ret = journal_extent_read(extent, off, len, piece);
		if (!ret)
			checksum_update(&sum, piece, len);
	}
	checksum_finish(&sum, value);
	memcpy(&crc, value, sizeof(crc));
	free(piece);
	return ret ?: be32toh(crc) == extent->crc ? 0 : -EBADMSG;
}
