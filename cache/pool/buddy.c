#include "buddy.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"

/* Recompute @node from its two children, each of which covers 1 << @order units. */
static void merge_children(struct buddy *buddy, size_t node, unsigned order)
{
	uint8_t left = buddy->largest[2 * node], right = buddy->largest[2 * node + 1];

	buddy->largest[node] =
		left == order + 1 && right == order + 1 ? order + 2 : MAX(left, right);
}

static void set_node(struct buddy *buddy, size_t node, unsigned order, uint8_t largest)
{
	buddy->largest[node] = largest;
	for (; node > 1; node /= 2)
		merge_children(buddy, node / 2, order++);
}

int buddy_init(struct buddy *buddy, size_t units)
{
	size_t leaves;

	buddy->order = log2_ceil(units);
	leaves = (size_t)1 << buddy->order;
	buddy->largest = calloc(2, leaves);
	if (!buddy->largest)
		return -ENOMEM;
	for (size_t i = 0; i < leaves; i++)
		buddy->largest[leaves + i] = i < units;
	for (size_t node = leaves - 1; node; node--)
		merge_children(buddy, node, buddy->order - log2_floor(node) - 1);
	return 0;
}

void buddy_fini(struct buddy *buddy)
{
	free(buddy->largest);
}

bool buddy_take(struct buddy *buddy, unsigned order, size_t *first)
{
	size_t node = 1;

	if (buddy->largest[node] <= order)
		return false;
	for (unsigned level = buddy->order; level > order; level--)
		node = 2 * node + (buddy->largest[2 * node] <= order);
	set_node(buddy, node, order, 0);
	*first = (node << order) - ((size_t)1 << buddy->order);
	return true;
}

void buddy_give(struct buddy *buddy, unsigned order, size_t first)
{
	set_node(buddy, (((size_t)1 << buddy->order) + first) >> order, order, order + 1);
}
