#include "active_readers.h"

#include "base/clock.h"

/* The numbers start at 2, so that neither a second nor the one before it is 0. */
static uint32_t second_of(int64_t now)
{
	return now / SEC + 2;
}

/* Add @change to the count of @second, unless a later second has taken its place. */
static void add(struct active_readers *readers, uint32_t second, int change)
{
	_Atomic uint64_t *slot = &readers->seconds[second % 2];
	uint64_t empty = (uint64_t)second << 32, seen = *slot;

	while (seen >> 32 <= second &&
	       !atomic_compare_exchange_weak(slot, &seen, (seen < empty ? empty : seen) + change))
		;
}

void active_readers_update(struct active_readers *readers, uint32_t *counted_in, bool active,
			   int64_t now)
{
	uint32_t second = active ? second_of(now) : 0;

	if (second == *counted_in)
		return;
	if (second)
		add(readers, second, 1);
	if (*counted_in)
		add(readers, *counted_in, -1);
	*counted_in = second;
}

unsigned active_readers_count(struct active_readers *readers, int64_t now)
{
	unsigned count = 0;

	for (int i = 0; i < 2; i++) {
		uint64_t slot = readers->seconds[i];

		if (slot >> 32 >= second_of(now) - 1)
			count += (uint32_t)slot;
	}
	return count;
}
