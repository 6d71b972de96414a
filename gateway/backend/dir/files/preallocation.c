#include "backend/dir/files/preallocation.h"

#include "base/huge_pages.h"

/* This bounds the space that a client takes by announcing a body and then not sending it. */
#define STEP (4 * HUGE_PAGE)

struct preallocation preallocation_plan(uint64_t offset, uint64_t size)
{
	return (struct preallocation){ .position = offset,
				       .next = align_up(offset, HUGE_PAGE),
				       .end = align_down(offset + size, HUGE_PAGE) };
}

/* A failure ends the plan, since a search for huge pages is slow on a host that has none free. */
void preallocation_advance(struct preallocation *plan, int fd, size_t len)
{
	plan->position += len;
	while (plan->next < MIN(plan->position, plan->end)) {
		size_t step = MIN(STEP, plan->end - plan->next);

		plan->next =
			huge_pages_allocate(fd, plan->next, step) ? plan->end : plan->next + step;
	}
}
