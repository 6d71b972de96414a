/*
 * huge_pages.h: backs shared memory with huge pages, on hosts that would give it only small ones.
 *
 * Faulting in one huge page costs a quarter as much as faulting in the same memory in small pages.
 * That needs a mapping that is aligned to the huge page size, which System V segments are not, so
 * the memory is mapped a second time at an aligned address.
 *
 * Threading: any number of threads may fault pages in at once.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/util.h"

#define HUGE_PAGE (2 * MIB)

struct huge_map { /* all zeros if nothing is mapped */
	char *base;
	size_t len;
	atomic_bool *faulted; /* for each 2 MiB: whether it has been faulted in */
};

/* Reserve @len bytes of aligned addresses, for the caller to map shared memory at. */
int huge_map_reserve(size_t len, struct huge_map *out);

/* Move a mapping of whole pages to @to, in place of what is there. Return: 0 or -ENOMEM. */
int move_mapping(void *start, size_t len, void *to);

/*
 * Make a second, aligned mapping of the @len bytes of shared memory whose mapping begins at @start.
 * Either mapping can be unmapped without affecting the other.
 * Return: 0, -ENOMEM, or -EINVAL if the memory is private or hugetlb. @out is set on success.
 */
int huge_map_mirror(void *start, size_t len, struct huge_map *out);
void huge_map_free(struct huge_map *map); /* harmless if nothing is mapped */

/*
 * Fault in the @len bytes at @offset. huge_map_fault_in() faults in every huge page that overlaps
 * the range, and huge_map_fault_in_small() only the small pages that do. Both may sleep.
 */
void huge_map_fault_in(struct huge_map *map, size_t offset, size_t len);
void huge_map_fault_in_small(struct huge_map *map, size_t offset, size_t len);

/*
 * Back @len bytes at @offset in a tmpfs file with huge pages, and extend the file over them if it
 * is shorter. Its contents do not change. Both numbers are multiples of HUGE_PAGE, and @fd is open
 * for reading and writing. This may sleep.
 * Return: 0, or a negative errno if some of the range is left to small pages.
 */
int huge_pages_allocate(int fd, off_t offset, size_t len);
