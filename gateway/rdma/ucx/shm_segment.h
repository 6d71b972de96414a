/*
 * shm_segment.h: a peer's System V shared memory segment, mapped into our address space.
 *
 * Threading: any number of threads may call shm_segment_window() at once.
 */
#pragma once

#include <sys/types.h>

#include "base/huge_pages.h"

struct shm_segment {   /* all zero if no segment is attached */
	uint64_t addr; /* the segment's address in its owner's process */
	struct huge_map map;
	/*
	 * Normally the segment is mapped again at an address that is aligned for huge pages, and
	 * @map is that "mirror". hugetlb memory cannot be mapped again. In that case @unmirrored is
	 * true, and @map is the mapping that shmat() returned.
	 */
	bool unmirrored;
	pid_t creator; /* 0 if the creator is in another PID namespace */
};

/* Return: 0 or a negative errno. @out is set only on success. */
int shm_segment_attach(int id, uint64_t owner_addr, struct shm_segment *out);
void shm_segment_detach(struct shm_segment *segment); /* does nothing if none is attached */

/*
 * Translate @addr from the owner's address space to ours, and fault in @len bytes. This may sleep.
 * Return: NULL unless all of those bytes are inside the segment.
 */
char *shm_segment_window(struct shm_segment *segment, uint64_t addr, uint64_t len);
