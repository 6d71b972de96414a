#include "ranges.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* The index of the first range that ends at @off or later. */
static size_t first_reaching(const struct ranges *set, uint64_t off)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (set->items[middle].end < off)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Replace the items from @first up to, but not including, @last by the @count ranges in @with. */
static int replace(struct ranges *set, size_t first, size_t last, const struct range *with,
		   size_t count)
{
	if (set->count + count - (last - first) > set->capacity) {
		size_t capacity = MAX(2 * set->capacity, 2);
		struct range *items = reallocarray(set->items, capacity, sizeof(*items));

		if (!items)
			return -ENOMEM;
		set->items = items;
		set->capacity = capacity;
	}
	for (size_t i = first; i < last; i++)
		set->total -= range_len(set->items[i]);
	if (first + count != last)
		memmove(&set->items[first + count], &set->items[last],
			(set->count - last) * sizeof(*with));
	set->count += count - (last - first);
	for (size_t i = 0; i < count; i++) {
		set->items[first + i] = with[i];
		set->total += range_len(with[i]);
	}
	return 0;
}

int ranges_add(struct ranges *set, struct range range)
{
	size_t first = first_reaching(set, range.start), last = first;

	for (; last < set->count && set->items[last].start <= range.end; last++) {
		range.start = MIN(range.start, set->items[last].start);
		range.end = MAX(range.end, set->items[last].end);
	}
	return replace(set, first, last, &range, 1);
}

int ranges_remove(struct ranges *set, struct range range)
{
	size_t first = first_reaching(set, range.start + 1), last = first, count = 0;
	struct range rest[2];

	while (last < set->count && set->items[last].start < range.end)
		last++;
	if (first == last || !range_len(range))
		return 0;
	if (set->items[first].start < range.start)
		rest[count++] = (struct range){ set->items[first].start, range.start };
	if (set->items[last - 1].end > range.end)
		rest[count++] = (struct range){ range.end, set->items[last - 1].end };
	return replace(set, first, last, rest, count);
}

/* Removing a tail never splits a range in two, so it needs no memory and cannot fail. */
void ranges_clip(struct ranges *set, uint64_t end)
{
	ranges_remove(set, (struct range){ end, UINT64_MAX });
}

void ranges_free(struct ranges *set)
{
	free(set->items);
	*set = (struct ranges){ 0 };
}

bool ranges_run(const struct ranges *set, struct range within, uint64_t *run_end)
{
	size_t index = first_reaching(set, within.start + 1);
	bool inside;

	if (index == set->count) {
		*run_end = within.end;
		return false;
	}
	inside = set->items[index].start <= within.start;
	*run_end = MIN(within.end, inside ? set->items[index].end : set->items[index].start);
	return inside;
}

bool ranges_cover(const struct ranges *set, struct range range)
{
	uint64_t run_end;

	return ranges_run(set, range, &run_end) && run_end == range.end;
}

bool ranges_meet(const struct ranges *set, struct range range)
{
	uint64_t run_end;

	return ranges_run(set, range, &run_end) || run_end < range.end;
}

struct range ranges_hull(const struct ranges *set, struct range within, bool inside)
{
	struct range hull = within;
	uint64_t run_end;
	size_t last;

	if (!range_len(within))
		return within;
	if (ranges_run(set, within, &run_end) != inside)
		hull.start = run_end;
	if (!range_len(hull))
		return (struct range){ within.start, within.start };
	last = first_reaching(set, within.end);
	if (last < set->count && set->items[last].start < within.end)
		hull.end = inside ? within.end : set->items[last].start;
	else if (inside)
		hull.end = set->items[last - 1].end;
	return hull;
}

struct range ranges_bridge(const struct ranges *set, struct range range, struct range within)
{
	struct range below = ranges_hull(set, (struct range){ within.start, range.start }, true);
	struct range above = ranges_hull(set, (struct range){ range.end, within.end }, true);
	struct range down = { below.end, range.start }, up = { range.end, above.start };

	if (ranges_meet(set, range) || (!range_len(below) && !range_len(above)))
		return (struct range){ range.start, range.start };
	if (!range_len(below) || !range_len(above))
		return range_len(below) ? down : up;
	return range_len(down) <= range_len(up) ? down : up;
}
