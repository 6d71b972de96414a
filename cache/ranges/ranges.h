/* ranges.h: a set of byte offsets, as sorted ranges that neither overlap nor touch. No locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
	uint64_t start, end; /* @end is the first offset outside */
};

struct ranges { /* a zeroed struct is an empty set */
	struct range *items;
	size_t count, capacity;
	uint64_t total; /* the sum of their lengths */
};

static inline uint64_t range_len(struct range range)
{
	return range.end - range.start;
}

/* Return: the piece of the @len bytes at @off that lies inside a file of @size bytes. */
static inline struct range range_within(uint64_t off, uint64_t len, uint64_t size)
{
	return (struct range){ off < size ? off : size, off + len < size ? off + len : size };
}

/* Extend @range, which may be empty, so that it covers @more too. An empty @more adds nothing. */
static inline void range_widen(struct range *range, struct range more)
{
	if (!range_len(more))
		return;
	if (!range_len(*range))
		*range = more;
	if (more.start < range->start)
		range->start = more.start;
	if (more.end > range->end)
		range->end = more.end;
}

/* If one of these two returns -ENOMEM, the set is unchanged. */
int ranges_add(struct ranges *set, struct range range);
int ranges_remove(struct ranges *set, struct range range);

void ranges_clip(struct ranges *set, uint64_t end); /* removes everything from @end on */
void ranges_free(struct ranges *set);

/*
 * Measure the run at the start of @within: the longest stretch whose offsets are either all in the
 * set or all outside it. *@run_end is where it ends. Return: whether it is in the set.
 */
bool ranges_run(const struct ranges *set, struct range within, uint64_t *run_end);

/* ranges_cover(): whether the set contains all of @range. ranges_meet(): any part of it. */
bool ranges_cover(const struct ranges *set, struct range range);
bool ranges_meet(const struct ranges *set, struct range range);

/*
 * Return: the smallest range that spans all the offsets of @within that are in the set (if @inside
 * is true), or all those that are not (if it is false). It is empty if there are no such offsets.
 */
struct range ranges_hull(const struct ranges *set, struct range within, bool inside);

/*
 * Return: the gap between @range and the nearest range of the set that lies in @within. The gap is
 * empty if @range overlaps or adjoins the set, or if the set has nothing in @within.
 */
struct range ranges_bridge(const struct ranges *set, struct range range, struct range within);
