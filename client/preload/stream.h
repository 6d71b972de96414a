/*
 * stream.h: one sequence of reads in a file, and the window that has been read ahead for it.
 *
 * A stream belongs to one version of a file, and not to a descriptor. The daemon identifies each
 * version by a number, its stamp. Every transfer begins by asking for the stamp of its descriptor,
 * so we need not follow open(), dup(), close() or writes to the file.
 *
 * Threading: one thread at a time, in a critical section.
 * Blocking:  only stream_transfer() waits for the store.
 */
#pragma once

#include <sys/types.h>

#include "direct/protocol.h"

/* What one call of the program wants: a range that lies inside a file, and where to put it. */
struct stream_transfer {
	int fd;
	struct direct_file_info file;
	uint64_t offset;
	size_t len;
	uint64_t history; /* see history_key() */

	/*
	 * Take the next @len bytes. Return: how many were taken, or a negative errno. Taking fewer
	 * than @len ends the transfer.
	 */
	ssize_t (*deliver)(struct stream_transfer *transfer, const char *data, size_t len);
	size_t done; /* how many bytes have been taken */
	bool jumped; /* set by the stream, if the transfer does not follow an earlier one */
};

/* All zeros is a valid stream. */
struct read_stream {
	struct s3rdmafs_batch *batch;

	struct stream_chunk *window; /* adjacent ranges, in order */
	unsigned length;	     /* of @window */
	unsigned extra_depth;	     /* chunks that the window may have beyond the usual number */

	uint64_t next; /* where the furthest transfer ended */
	uint64_t run;  /* how much has been read in sequence, not counting the first transfer */
	int64_t paused_until;
};

/*
 * Deliver the bytes, and read ahead if the access is sequential. Unless the stream has been reset,
 * the transfer must have the same stamp as the last, and not start below stream_range().
 *
 * Return: 0; -ECANCELED if the rest has to be read through the kernel; or the error of the store or
 * of @transfer->deliver().
 */
int stream_transfer(struct read_stream *stream, struct stream_transfer *transfer);

/* Get the range that the window covers. If it is empty, both ends are where reading stopped. */
void stream_range(const struct read_stream *stream, uint64_t *low, uint64_t *high);

/*
 * Forget the position, and drop the window. A chunk that is in flight goes back to the pool during
 * a later call on the stream, which may be another reset.
 */
void stream_reset(struct read_stream *stream);
