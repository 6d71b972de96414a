#include "rdma/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)
#define LARGE_WINDOW (256 * KIB) /* worth the huge pages around it */

/* Older headers lack these. An older kernel refuses them, which costs only page faults. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Only at an aligned address does a huge page take one entry of the page tables. */
static int attach_aligned(int id, size_t len, char **out)
{
	size_t span = align_up(len, getpagesize());
	char *room = mmap(NULL, span + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t slack = -(uintptr_t)room % HUGE_PAGE;

	if (room == MAP_FAILED)
		return -ENOMEM;
	*out = room + slack;
	if (shmat(id, *out, SHM_REMAP) != *out) {
		int ret = -errno;

		munmap(room, span + HUGE_PAGE);
		return ret;
	}
	if (slack)
		munmap(room, slack);
	munmap(*out + span, HUGE_PAGE - slack);
	return 0;
}

int segment_attach(int id, uint64_t owner_addr, struct segment *out)
{
	struct segment segment = { .addr = owner_addr };
	struct shmid_ds info;
	int ret;

	if (shmctl(id, IPC_STAT, &info))
		return -errno;
	segment.len = info.shm_segsz;
	segment.creator = info.shm_cpid;
	segment.faulted = calloc(segment.len / HUGE_PAGE + 1, sizeof(*segment.faulted));
	ret = segment.faulted ? attach_aligned(id, segment.len, &segment.mapped) : -ENOMEM;
	if (ret)
		free(segment.faulted);
	else
		*out = segment;
	return ret;
}

void segment_detach(struct segment *segment)
{
	if (segment->mapped)
		shmdt(segment->mapped);
	free(segment->faulted);
	*segment = (struct segment){ 0 };
}

/* One call instead of a fault for each page. Shared memory comes out writable too. */
static void populate(char *start, size_t len)
{
	size_t skew = (uintptr_t)start % getpagesize();

	madvise(start - skew, len + skew, MADV_POPULATE_READ);
}

/*
 * Memory that its owner has not touched is ours to allocate, and one huge page costs a fraction of
 * as many small ones. Most hosts give shared memory none unless it is collapsed, which needs a
 * first page to start from.
 */
static void populate_huge(struct segment *segment, uint64_t offset)
{
	size_t len = MIN(HUGE_PAGE, segment->len - offset);
	char *start = segment->mapped + offset;
	unsigned char resident;

	if (len == HUGE_PAGE && !mincore(start, 1, &resident) && !(resident & 1)) {
		populate(start, 1);
		madvise(start, len, MADV_COLLAPSE);
	}
	populate(start, len);
}

char *segment_window(struct segment *segment, uint64_t addr, uint64_t len)
{
	uint64_t offset = addr - segment->addr;

	if (offset > segment->len || len > segment->len - offset)
		return NULL;
	if (len < LARGE_WINDOW) {
		populate(segment->mapped + offset, len);
	} else {
		for (uint64_t at = align_down(offset, HUGE_PAGE); at < offset + len;
		     at += HUGE_PAGE)
			if (!atomic_exchange(&segment->faulted[at / HUGE_PAGE], true))
				populate_huge(segment, at);
	}
	return segment->mapped + offset;
}
