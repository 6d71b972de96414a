/*
 * buffer.h: the memory that s3rdmafs_alloc() returns.
 *
 * A buffer is a range of addresses that is covered by "mappings", each of which is part of one
 * shared segment. At first there is one for each SEGMENT_MAX bytes. A fence splits a mapping, to
 * put a new segment in the place of some pages. Where the system refuses another segment, a mapping
 * is private memory, which only pread() can fill.
 *
 * Threading: any thread. These functions take the process's lock.
 */
#pragma once

#include "base/shared_segment.h"

/* A range of one segment. */
struct buffer_window {
	struct segment_name segment;
	uint64_t offset, len;
};

/*
 * Call this before reading into a range. In a child of fork(), it gives an inherited buffer
 * segments of its own, with the same contents. Otherwise workers that each read into "their" buffer
 * would overwrite one another's data.
 *
 * Return: 0, -ENOMEM, or -EFAULT if the range is not inside one buffer.
 */
int buffer_claim(void *data, size_t len);

/*
 * Make the start of a range ready for the daemon, and describe it in @out. The pages are faulted in
 * here, so that they count against the program's memory limit and not the daemon's. Set @pinned if
 * the daemon will fault in the whole segment.
 *
 * Return: 0, or -EFAULT if the start is not in a segment.
 */
int buffer_expose(void *data, size_t len, bool pinned, struct buffer_window *out);

/*
 * Put fresh pages in the place of @len bytes at @data, so that no transfer to the old pages can
 * change them. The range must consist of whole pages. Return: 0; or -ENOMEM, which buffer_claim()
 * then returns for as long as the buffer exists.
 */
int buffer_fence(void *data, size_t len);

/* For a new child of fork(): forget every buffer, without locking, reading or freeing anything. */
void buffer_forget_all(void);
