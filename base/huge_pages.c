#include "base/huge_pages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)

/*
 * Older headers lack these madvise() values. An older kernel rejects them, which is harmless: each
 * page is then faulted in when it is first used.
 */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/*
 * Make a second mapping of the shared memory at @start. It is placed at @at, or anywhere if @at is
 * NULL. This makes the mremap system call directly, because UCX replaces mremap() with a wrapper
 * that ignores the requested address.
 * Return: the address, or a negative errno.
 */
static long mirror(void *start, size_t len, void *at)
{
	long ret =
		syscall(SYS_mremap, start, 0L, len, MREMAP_MAYMOVE | (at ? MREMAP_FIXED : 0), at);

	return ret != -1 ? ret : errno == EINVAL ? -EINVAL : -ENOMEM;
}

/*
 * Reserve a region that is aligned to a huge page, and map the memory there a second time. If that
 * mapping fails, an older kernel has already unmapped the region, and another thread may have
 * mapped something there since. So after a failure the region is leaked rather than unmapped. To
 * keep such leaks rare, first test with a single page that this memory can be mapped twice.
 */
static int mirror_aligned(void *start, size_t len, char **out)
{
	long ret = mirror(start, getpagesize(), NULL);
	size_t slack;
	char *region;

	if (ret < 0)
		return ret;
	syscall(SYS_munmap, ret, (size_t)getpagesize());
	region = mmap(NULL, len + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (region == MAP_FAILED)
		return -ENOMEM;
	slack = -(uintptr_t)region % HUGE_PAGE;
	*out = region + slack;
	ret = mirror(start, len, *out);
	if (slack)
		munmap(region, slack);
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

/*
 * One madvise() call is cheaper than a page fault for each page. For shared memory,
 * MADV_POPULATE_READ makes the pages writable too.
 */
void huge_map_fault_in_small(struct huge_map *map, size_t offset, size_t len)
{
	size_t skew = offset % getpagesize();

	madvise(map->base + offset - skew, len + skew, MADV_POPULATE_READ);
}

/*
 * Fault in one huge page. MADV_COLLAPSE needs at least one small page to be present, so fault in
 * the first small page beforehand. If that page is already resident, the memory is in use and is
 * left in small pages.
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
