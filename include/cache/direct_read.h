/*
 * direct_read.h: reading a file into memory that belongs to a program.
 *
 * The store writes straight to that memory, by RDMA or as the body of its reply. Only what is small
 * or cached is copied from the pool. The program can change its memory at any time, so nothing is
 * ever cached or checksummed from there.
 *
 * Ownership: a read is the caller's memory. It does not need its file handle once it is prepared.
 * Threading: any thread.
 * Blocking:  only direct_read_start() sleeps, and only for page faults.
 */
#pragma once

#include "base/workq.h"
#include "cache/file.h"

/* What a file holds. Two files of one mount with the same @stamp have the same bytes. */
struct direct_source {
	uint64_t stamp, size;
};

/*
 * Return: 0; -EBADF if @handle is not open for reading; or -EBUSY unless the file is just a stored
 * version with no writer. A writer's mapping may have changes that only the kernel knows of.
 */
int direct_source_of(struct file_handle *handle, struct direct_source *out);

struct direct_read {
	uint64_t offset; /* in the file */

	/* Where the bytes go, inside @memory. Without a block, no token is used. */
	struct fabric_window to;
	struct huge_map *memory;

	struct workq
		*copiers; /* for the copy from the pool, which is too slow for an HTTP thread */

	/*
	 * Runs exactly once, on any thread, and must not sleep. @result is -EAGAIN if a token has
	 * failed. The server may then still write to @to, which consists of whole pages.
	 */
	void (*done)(struct direct_read *read, int result);

	bool copies; /* set by direct_read_prepare(): the bytes come from the pool */

	/* Private. */
	struct version *version;
	int64_t call_start;
};

/*
 * Shorten @read->to to what one request can bring, and clear its block if no token will be used.
 * Return: 0, after which the read must be started or discarded; -EINVAL if the range is empty or
 * past the end; an error of direct_source_of(); or -EBUSY if the stamp is not @stamp, or if the
 * disk cache has to catch up first.
 */
int direct_read_prepare(struct file_handle *handle, uint64_t stamp, struct direct_read *read);
void direct_read_start(struct direct_read *read);
void direct_read_discard(struct direct_read *read);
