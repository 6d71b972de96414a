#include "base/huge_pages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)

/* Older headers lack these. An older kernel refuses them, which costs only page faults. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/*
 * By a bare system call, since UCX puts a function in mremap()'s place that drops the address.
 * @at is NULL for anywhere. Return: the address, or a negative errno.
 */
static long mirror(void *start, size_t len, void *at)
{
	long ret =
		syscall(SYS_mremap, start, 0L, len, MREMAP_MAYMOVE | (at ? MREMAP_FIXED : 0), at);

	return ret != -1 ? ret : errno == EINVAL ? -EINVAL : -ENOMEM;
}

/*
 * An older kernel unmaps the target before it refuses, and another thread may then map something
 * there. So a target that failed is left alone, and a trial keeps that from being a common leak.
 */
static int mirror_aligned(void *start, size_t len, char **out)
{
	long ret = mirror(start, getpagesize(), NULL);
	size_t slack;
	char *room;

	if (ret < 0)
		return ret;
	syscall(SYS_munmap, ret, (size_t)getpagesize());
	room = mmap(NULL, len + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (room == MAP_FAILED)
		return -ENOMEM;
	slack = -(uintptr_t)room % HUGE_PAGE;
	*out = room + slack;
	ret = mirror(start, len, *out);
	if (slack)
		munmap(room, slack);
	munmap(*out + len, HUGE_PAGE - slack);
	return MIN(ret, 0);
}

int huge_map_mirror(void *start, size_t len, struct huge_map *out)
{
	struct huge_map map = { .len = len,
				.faulted = calloc(len / HUGE_PAGE + 1, sizeof(*map.faulted)) };
	int ret = map.faulted ? mirror_aligned(start, align_up(len, getpagesize()), &map.base)
			      : -ENOMEM;

	if (ret)
		free(map.faulted);
	else
		*out = map;
	return ret;
}

void huge_map_free(struct huge_map *map)
{
	if (map->base)
		munmap(map->base, map->len);
	free(map->faulted);
	*map = (struct huge_map){ 0 };
}

/* One call instead of a fault for each page. Shared memory comes out writable too. */
void huge_map_fault_in_small(struct huge_map *map, size_t offset, size_t len)
{
	size_t skew = offset % getpagesize();

	madvise(map->base + offset - skew, len + skew, MADV_POPULATE_READ);
}

/* A collapse needs a first page to start from. Memory that somebody has touched is left as it is.
 */
static void fault_in_one(struct huge_map *map, size_t offset)
{
	size_t len = MIN(HUGE_PAGE, map->len - offset);
	unsigned char resident;

	if (len == HUGE_PAGE && !mincore(map->base + offset, 1, &resident) && !(resident & 1)) {
		huge_map_fault_in_small(map, offset, 1);
		madvise(map->base + offset, len, MADV_COLLAPSE);
	}
	huge_map_fault_in_small(map, offset, len);
}

void huge_map_fault_in(struct huge_map *map, size_t offset, size_t len)
{
	for (size_t at = align_down(offset, HUGE_PAGE); at < offset + len; at += HUGE_PAGE)
		if (!atomic_exchange(&map->faulted[at / HUGE_PAGE], true))
			fault_in_one(map, at);
}
