/*
 * preallocation.h: gives a file on tmpfs huge pages, just ahead of the writes that fill them.
 *
 * Left to itself, tmpfs allocates small pages one at a time, under the file's lock. That costs five
 * times as much as writing into huge pages, and the parts of one upload cannot share the work.
 *
 * Only huge pages that the body fills completely are allocated, so no space is wasted, and the
 * bytes of other parts in the same file are not touched.
 *
 * Threading: one thread at a time for each struct.
 * Errors:    none. Where huge pages cannot be had, the write allocates small ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct preallocation {	    /* if all zeros, nothing is allocated */
	uint64_t position;  /* where in the file the next write begins */
	uint64_t next, end; /* the huge pages that are still to be allocated */
};

/* Prepare for @size bytes to be written in order, starting at @offset. */
struct preallocation preallocation_plan(uint64_t offset, uint64_t size);

/* Call this before each write of @len bytes to @fd, which must be open for reading too. */
void preallocation_advance(struct preallocation *plan, int fd, size_t len);
