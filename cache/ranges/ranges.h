/* ranges.h: a set of byte offsets, as sorted ranges that neither overlap nor touch. No locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
	uint64_t start, end; /* @end is the first offset outside */
};

struct ranges { /* zeroed, it is empty */
	struct range *items;
	size_t count, room;
	uint64_t total;
};

static inline uint64_t range_len(struct range range)
{
	return range.end - range.start;
}

/* What a file of @size bytes has of the @len at @off. */
static inline struct range range_within(uint64_t off, uint64_t len, uint64_t size)
{
	return (struct range){ off < size ? off : size, off + len < size ? off + len : size };
}

int ranges_add(struct ranges *set, struct range range);	   /* -ENOMEM changes nothing */
int ranges_remove(struct ranges *set, struct range range); /* likewise */
void ranges_clip(struct ranges *set, uint64_t end);
void ranges_free(struct ranges *set);

/*
 * Find the first run in @within, whose offsets are all in the set or all outside it.
 * Return: which of the two; *@run_end is where it ends.
 */
bool ranges_run(const struct ranges *set, struct range within, uint64_t *run_end);

bool ranges_cover(const struct ranges *set, struct range range);
bool ranges_meet(const struct ranges *set, struct range range);

/* The smallest range with all of @within that is @inside the set, or outside it. May be empty. */
struct range ranges_hull(const struct ranges *set, struct range within, bool inside);

/* The shorter gap in @within that parts @range from the set; empty if they touch, or none does. */
struct range ranges_bridge(const struct ranges *set, struct range range, struct range within);
