#include "base/huge_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older headers lack these madvise() values, and older kernels reject them. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/*
 * Move the @old_len bytes that are mapped at @start to @at, or anywhere if @at is NULL. An @old_len
 * of 0 makes a second mapping of shared memory instead. This makes the mremap system call directly,
 * because UCX replaces mremap() with a wrapper that ignores the requested address.
 * Return: the address, or a negative errno.
 */
static long remap(void *start, size_t old_len, size_t len, void *at)
{
	long ret = syscall(SYS_mremap, start, old_len, len,
			   MREMAP_MAYMOVE | (at ? MREMAP_FIXED : 0), at);

	return ret != -1 ? ret : errno == EINVAL ? -EINVAL : -ENOMEM;
}

static bool has_failed(long address)
{
	return address == -EINVAL || address == -ENOMEM;
}

int move_mapping(void *start, size_t len, void *to)
{
	return has_failed(remap(start, len, len, to)) ? -ENOMEM : 0;
}

int huge_map_reserve(size_t len, struct huge_map *out)
{
	struct huge_map map = { .len = len,
				.faulted = calloc(len / HUGE_PAGE + 1, sizeof(*map.faulted)) };
	size_t pages = align_up(len, getpagesize()), slack;
	char *region = map.faulted ? mmap(NULL, pages + HUGE_PAGE, PROT_NONE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
				   : MAP_FAILED;

	if (region == MAP_FAILED) {
		free(map.faulted);
		return -ENOMEM;
	}
	slack = -(uintptr_t)region % HUGE_PAGE;
	map.base = region + slack;
	if (slack)
		munmap(region, slack);
	munmap(map.base + pages, HUGE_PAGE - slack);
	*out = map;
	return 0;
}

/*
 * If the second mapping fails, an older kernel has already unmapped the reserved addresses, and
 * another thread may have mapped something there since. So they are then leaked rather than
 * unmapped. To keep such leaks rare, first test with one page that this memory can be mapped twice.
 */
int huge_map_mirror(void *start, size_t len, struct huge_map *out)
{
	long ret = remap(start, 0, getpagesize(), NULL);
	struct huge_map map;

	if (has_failed(ret))
		return ret;
	syscall(SYS_munmap, ret, (size_t)getpagesize());
	if (huge_map_reserve(len, &map))
		return -ENOMEM;
	ret = remap(start, 0, align_up(len, getpagesize()), map.base);
	if (has_failed(ret)) {
		free(map.faulted);
		return ret;
	}
	*out = map;
	return 0;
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
 * MADV_POPULATE_READ makes the pages writable too. Before Linux 5.14 the pages have to be touched,
 * since they are charged to the cgroup of whoever does so first.
 */
void huge_map_fault_in_small(struct huge_map *map, size_t offset, size_t len)
{
	size_t skew = offset % getpagesize();

	if (!madvise(map->base + offset - skew, len + skew, MADV_POPULATE_READ) || errno != EINVAL)
		return;
	for (size_t at = offset - skew; at < offset + len; at += getpagesize())
		(void)((const volatile char *)map->base)[at];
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

/* MADV_COLLAPSE needs a small page in each huge one, and the file must reach to the end of it. */
int huge_pages_allocate(int fd, off_t offset, size_t len)
{
	struct huge_map aligned;
	void *start;
	int ret;

	for (size_t end = HUGE_PAGE; end <= len; end += HUGE_PAGE)
		if (fallocate(fd, 0, offset + end - 1, 1))
			return -errno;
	start = mmap(NULL, len, PROT_READ, MAP_SHARED, fd, offset);
	if (start == MAP_FAILED)
		return -errno;
	ret = huge_map_mirror(start, len, &aligned);
	munmap(start, len);
	if (ret)
		return ret;
	ret = madvise(aligned.base, len, MADV_COLLAPSE) ? -errno : 0;
	huge_map_free(&aligned);
	return ret;
}
