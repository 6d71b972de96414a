#include "rdma/fabrics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "config.h"

#define STEP_TIMEOUT (10 * SEC)
#define MAPPED_STEP (256 * KIB) /* stays in the CPU's cache from the copy to the write */

static const struct initiator_ops *const built_in[] = {
#if HAVE_RC
	&rc_initiator_ops,
#endif
#if HAVE_UCX
	&ucx_initiator_ops,
#endif
	NULL,
};

struct fabrics {
	struct stage_pool stages;
	struct initiator *initiators[ARRAY_SIZE(built_in)]; /* ends with NULL */
};

/* Fabrics pin the stages. Leave half of the limit for their queues. */
static unsigned affordable_stages(void)
{
	struct rlimit limit;

	if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit))
		return STAGES_MAX;
	return MAX(1, MIN(limit.rlim_cur / 2 / STAGE_SIZE, STAGES_MAX));
}

int fabrics_open(struct fabrics **out, struct err *err)
{
	struct fabrics *fabrics = calloc(1, sizeof(*fabrics));
	struct initiator **next;

	if (!fabrics || stage_pool_init(&fabrics->stages, affordable_stages())) {
		free(fabrics);
		return err_nomem(err);
	}
	next = fabrics->initiators;
	for (const struct initiator_ops *const *ops = built_in; *ops; ops++) {
		struct err why;

		if ((*ops)->open(next, &why)) {
			log_info("fabric %s is off: %s", (*ops)->name, why.msg);
		} else {
			log_info("fabric %s is on", (*ops)->name);
			next++;
		}
	}
	*out = fabrics;
	return 0;
}

void fabrics_close(struct fabrics *fabrics)
{
	for (struct initiator **each = fabrics->initiators; *each; each++)
		(*each)->ops->close(*each);
	stage_pool_fini(&fabrics->stages);
	free(fabrics);
}

bool fabrics_sweep(struct fabrics *fabrics)
{
	bool any_left = false;

	for (struct initiator **each = fabrics->initiators; *each; each++)
		any_left |= (*each)->ops->sweep(*each, clock_now());
	return any_left;
}

bool is_token_header(const char *name)
{
	return strcasestr(name, "rdma-token") && strncasecmp(name, "x-amz-meta-", 11) != 0;
}

int window_attach(struct fabrics *fabrics, const struct field *token, struct window **out,
		  struct fault *fault)
{
	for (struct initiator **each = fabrics->initiators; *each; each++) {
		const struct initiator_ops *ops = (*each)->ops;
		struct err why;
		int ret;

		if (strcasecmp(token->name, ops->token_header) != 0)
			continue;
		ret = ops->attach(*each, token->value, clock_now() + STEP_TIMEOUT, out, &why);
		if (!ret)
			return 0;
		if (ret == -EINVAL)
			return fault_set(fault, FAULT_INVALID_TOKEN, "%s: %s", token->name,
					 why.msg);
		log_warn("declining a token for %s: %s", ops->name, why.msg);
		return fault_set(fault, FAULT_NOT_IMPLEMENTED, "%s: %s", token->name, why.msg);
	}
	return fault_set(fault, FAULT_NOT_IMPLEMENTED, "this gateway has no fabric for %s",
			 token->name);
}

void window_detach(struct window *window)
{
	window->initiator->ops->detach(window);
}

static int move(struct window *window, struct step *step, struct fault *fault)
{
	const struct initiator_ops *ops = window->initiator->ops;
	struct err why;

	if (window->mapped) {
		memcpy(step->stage->data, window->mapped + step->offset, step->len);
		return 0;
	}
	step->deadline = clock_now() + STEP_TIMEOUT;
	if (ops->move(window, step, &why))
		return fault_set(fault, FAULT_TRANSFER_FAILED, "%s: %s", ops->name, why.msg);
	return 0;
}

/* A stage is held for a step and no longer, so a large transfer keeps no other waiting. */
static int transfer(struct fabrics *fabrics, struct window *window, uint64_t len,
		    window_fill_fn fill, window_drain_fn drain, void *ctx, struct fault *fault)
{
	size_t step_max = window->mapped ? MAPPED_STEP : MIN(window->step_max, STAGE_SIZE);
	struct step step = { .to_peer = fill };
	int ret = 0;

	for (; step.offset < len && !ret; step.offset += step.len) {
		struct stage *stage =
			stage_take(&fabrics->stages, window->share, clock_now() + 2 * STEP_TIMEOUT);

		if (!stage)
			return fault_set(fault, FAULT_SLOW_DOWN, "all transfer buffers are in use");
		step.stage = stage;
		step.len = MIN(len - step.offset, step_max);
		if (fill)
			ret = fill(ctx, stage->data, step.len);
		if (!ret)
			ret = move(window, &step, fault);
		if (!ret && drain)
			ret = drain(ctx, stage->data, step.len);
		stage_return(&fabrics->stages, window->share, stage);
	}
	return ret;
}

int window_write(struct fabrics *fabrics, struct window *window, uint64_t len, window_fill_fn fill,
		 void *ctx, struct fault *fault)
{
	if (window->mapped)
		return fill(ctx, window->mapped, len);
	return transfer(fabrics, window, len, fill, NULL, ctx, fault);
}

int window_read(struct fabrics *fabrics, struct window *window, window_drain_fn drain, void *ctx,
		struct fault *fault)
{
	return transfer(fabrics, window, window->len, NULL, drain, ctx, fault);
}
