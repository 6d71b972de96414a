#include "rdma/fabrics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "config.h"
#include "rdma/rc/initiator.h"
#include "rdma/ucx/initiator.h"

static const struct initiator_ops *const built_in[] = {
#if HAVE_RC
	&rc_initiator_ops,
#endif
#if HAVE_UCX
	&ucx_initiator_ops,
#endif
	NULL,
};

_Static_assert(ARRAY_SIZE(built_in) <= FABRICS_MAX + 1, "FABRICS_MAX is too small");

/*
 * Registering a bounce buffer pins it, which counts against RLIMIT_MEMLOCK. The buffers get half of
 * that limit, and the rest is left for the fabrics' queues.
 */
static unsigned affordable_buffers(void)
{
	struct rlimit limit;

	if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit))
		return BOUNCE_BUFFERS_MAX;
	return MAX(1, MIN(limit.rlim_cur / 2 / BOUNCE_BUFFER_SIZE, BOUNCE_BUFFERS_MAX));
}

int fabrics_open(const struct initiator_config *config, struct fabrics **out, struct err *err)
{
	struct fabrics *fabrics = calloc(1, sizeof(*fabrics));
	struct initiator **next;

	if (!fabrics || bounce_pool_init(&fabrics->buffers, affordable_buffers())) {
		free(fabrics);
		return err_nomem(err);
	}
	numa_find_locality("/sys/class/infiniband/*", &fabrics->home);
	numa_place_memory(&fabrics->home, fabrics->buffers.buffers[0].data,
			  BOUNCE_BUFFERS_MAX * BOUNCE_BUFFER_SIZE);
	next = fabrics->initiators;
	for (const struct initiator_ops *const *ops = built_in; *ops; ops++) {
		struct err why;

		if ((*ops)->open(config, next, &why)) {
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
	bounce_pool_fini(&fabrics->buffers);
	free(fabrics);
}

bool is_token_header(const char *name)
{
	return strcasestr(name, "rdma-token") && strncasecmp(name, "x-amz-meta-", 11) != 0;
}

struct initiator *fabrics_find(const struct fabrics *fabrics, const char *token_header)
{
	struct initiator *const *each = fabrics->initiators;

	while (*each && strcasecmp(token_header, (*each)->ops->token_header) != 0)
		each++;
	return *each;
}
