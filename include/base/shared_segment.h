/*
 * shared_segment.h: memory that a program creates, and that the mount and the gateway attach.
 *
 * A segment is System V shared memory, which needs no descriptor to be kept open or passed on, can
 * never shrink, and disappears with its last mapping. Its id is easy to guess, and means something
 * else in another IPC namespace. So a page after the data holds a label with a random secret, and
 * the segment is attached only for somebody who knows that secret.
 *
 * Threading: any thread.
 * Blocking:  all of these may sleep.
 */
#pragma once

#include <sys/types.h>

#include "base/huge_pages.h"

/* A NIC pins a whole segment at a time. By default, Linux allows 4,096 segments, or 1 TiB. */
#define SEGMENT_MAX (256 * MIB)
#define SEGMENT_ANY_OWNER ((uid_t)-1)

/* Whoever has a segment's name can have the mount write to it, so never log one. */
struct segment_name {
	uint64_t secret;
	int64_t id;
};

/*
 * Create a segment of @len bytes, and map it at @at in place of what is there. Both must be
 * multiples of the page size. munmap() frees the segment.
 */
int segment_create(void *at, size_t len, struct segment_name *out);

/*
 * Map the data of the segment @name, which the user @owner must have created. huge_map_free()
 * undoes that. Return: 0; -ENOMEM; -EACCES if we may not attach it; or -ENOENT if no such segment
 * has that name.
 */
int segment_attach(const struct segment_name *name, uid_t owner, struct huge_map *out);

/* Return: how many mappings of the segment there are in all processes, or a negative errno. */
long segment_count_mappings(const struct segment_name *name);
