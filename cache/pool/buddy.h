/*
 * buddy.h: a buddy allocator, which counts in units and always picks the lowest range that fits.
 * Reusing low addresses keeps a sequential transfer in pages that are already mapped. The caller
 * does the locking.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buddy {
	unsigned order; /* the whole tree covers 1 << order units */

	/*
	 * A complete binary tree in an array: the root is at index 1, and node N has the children
	 * 2N and 2N + 1. A node holds K + 1 if the largest free range in its subtree has 1 << K
	 * units, or 0 if nothing there is free.
	 */
	uint8_t *largest;
};

int buddy_init(struct buddy *buddy, size_t units); /* @units must not be 0 */
void buddy_fini(struct buddy *buddy);

/* Allocate 1 << @order units, and set *@first to the first of them. Return: false if none fit. */
bool buddy_take(struct buddy *buddy, unsigned order, size_t *first);
void buddy_give(struct buddy *buddy, unsigned order, size_t first);
