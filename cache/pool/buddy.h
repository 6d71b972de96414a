/*
 * buddy.h: a buddy allocator of units, which always takes the lowest range that fits.
 * Reusing low ranges keeps a stream in pages that are already mapped. No locking.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buddy {
	unsigned order; /* the root spans 1 << order units */

	/* A heap from index 1: one more than the largest free order below, or 0. */
	uint8_t *largest;
};

int buddy_init(struct buddy *buddy, size_t units); /* any number of units but 0 */
void buddy_fini(struct buddy *buddy);

bool buddy_take(struct buddy *buddy, unsigned order, size_t *first);
void buddy_give(struct buddy *buddy, unsigned order, size_t first);
