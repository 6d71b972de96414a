/*
 * segment.h: a peer's System V shared memory, mapped into our address space.
 *
 * Threading: any thread may open windows, many at once.
 */
#pragma once

#include <sys/types.h>

#include "base/huge_pages.h"

struct shm_segment {   /* all zero if there is none */
	uint64_t addr; /* as its owner sees it */
	struct huge_map map;
	bool unmirrored; /* @map is only what shmat() gave, as hugetlb memory cannot be mirrored */
	pid_t creator;	 /* 0 if that is in another PID namespace */
};

/* Return: 0 or a negative errno. @out is set only on success. */
int shm_segment_attach(int id, uint64_t owner_addr, struct shm_segment *out);
void shm_segment_detach(struct shm_segment *segment); /* harmless if there is none */

/*
 * Find the owner's @len bytes at @addr, and fault them in. May sleep.
 * Return: NULL unless all of them are inside the segment.
 */
char *shm_segment_window(struct shm_segment *segment, uint64_t addr, uint64_t len);
