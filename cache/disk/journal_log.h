/*
 * journal_log.h: the files of a journal (cache/journal.h): an append-only log of checksummed
 * records, cut into segments. docs/contributing/formats.md has the format. The log does not know
 * what its records mean. Its space counts against cache_size, as unsaved data.
 *
 * Ownership: a log belongs to the mount that has locked its directory. A segment stays on disk for
 *            as long as it, or an earlier one, is held.
 * Threading: any thread. journal_extent_hold() and journal_extent_release() never block.
 */
#pragma once

#include "disk.h"

struct journal_log;
struct journal_segment;

/* Some bytes in the log. Whoever keeps one must hold it. */
struct journal_extent {
	struct journal_segment *segment;
	uint64_t offset, len;
	uint32_t crc; /* CRC32C */
};

struct journal_record {
	uint64_t sequence; /* it rises by one with each record, and is never 0 */
	struct fields fields;
	struct journal_extent data; /* it has a segment even if it is empty */
};

/*
 * Lock a log of this mount's origin that has records and no owner. If there is none, lock an empty
 * one if @create is set, and otherwise return -ENOENT.
 */
int journal_log_open(struct disk *disk, bool create, uint64_t segment_size,
		     struct journal_log **out, struct err *err);
void journal_log_close(struct journal_log *log); /* nothing may be held */

/*
 * Call @visit for each intact record, before anything is appended. A last record that is
 * incomplete is cut off. *@damaged says whether any other record is missing. Return: an I/O error,
 * or the first result of @visit that is not 0.
 */
typedef int journal_visitor(void *context, const struct journal_record *record);
int journal_log_replay(struct journal_log *log, journal_visitor *visit, void *context,
		       bool *damaged);

/*
 * Append @record with the @record->data.len bytes at @data, whose CRC the caller has set. This
 * fills in the rest, and holds @record->data. -ENOSPC: the disk is full; or cache_size is, unless
 * the record is @essential.
 */
int journal_log_append(struct journal_log *log, struct journal_record *record, const void *data,
		       bool essential);

/* Make sure that the records up to @sequence would survive a power cut. */
int journal_log_sync(struct journal_log *log, uint64_t sequence);

/* Remove the oldest segments, as far as nothing holds them. The newest goes only with @all. */
int journal_log_trim(struct journal_log *log, bool all);

uint64_t journal_log_size(const struct journal_log *log); /* never blocks */

/* For naming an extent in a later record. journal_log_find() returns NULL if there is no such. */
uint64_t journal_segment_number(const struct journal_segment *segment);
struct journal_segment *journal_log_find(struct journal_log *log, uint64_t number);

/* These two accept an extent without a segment. */
void journal_extent_hold(const struct journal_extent *extent);
void journal_extent_release(const struct journal_extent *extent);

int journal_extent_fd(const struct journal_extent *extent);

/* Return: -EBADMSG if the bytes are not all there, or do not have the extent's CRC. */
int journal_extent_verify(const struct journal_extent *extent);
int journal_extent_read(const struct journal_extent *extent, uint64_t off, size_t len, char *out);
