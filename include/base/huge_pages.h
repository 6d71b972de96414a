/*
 * huge_pages.h: shared memory in huge pages, on hosts that would give it only small ones.
 *
 * The first touch of a huge page costs a quarter of what as many small ones do. For that its
 * mapping has to be aligned, which System V segments are not.
 *
 * Threading: any thread may fault in, many at once.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

struct huge_map { /* all zero if there is none */
	char *base;
	size_t len;
	atomic_bool *faulted; /* for each huge page's worth */
};

/*
 * Map the @len bytes that are at @start, where a shared mapping begins, a second time. The two last
 * independently.
 * Return: 0, -ENOMEM, or -EINVAL if the memory is private or hugetlb. @out is set on success.
 */
int huge_map_mirror(void *start, size_t len, struct huge_map *out);
void huge_map_free(struct huge_map *map); /* harmless if there is none */

/* Fault in all the huge pages that meet @len bytes at @offset; or only the small ones. May sleep.
 */
void huge_map_fault_in(struct huge_map *map, size_t offset, size_t len);
void huge_map_fault_in_small(struct huge_map *map, size_t offset, size_t len);
