#include "commit_plan.h"

#include "base/util.h"

bool plan_is_copy(const struct plan_input *input)
{
	return input->size && input->size <= input->copy_max && !input->upload_begun &&
	       !input->dirty->total && input->size == input->base_len &&
	       input->size == input->base_size;
}

unsigned plan_parts(const struct plan_input *input)
{
	if (!input->size ||
	    (input->size <= MAX(input->grid.first_size, input->single_max) && !input->upload_begun))
		return 0;
	return grid_index(input->grid, input->size - 1) + 1;
}

struct plan_step plan_step(const struct plan_input *input, unsigned index)
{
	struct range range = grid_part(input->grid, index);

	range.end = plan_parts(input) ? MIN(range.end, input->size) : input->size;
	return (struct plan_step){
		.range = range,
		.unchanged = range_len(range) && range.end <= input->base_len &&
			     !ranges_meet(input->dirty, range),
	};
}
