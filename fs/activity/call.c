#include "call.h"

#include <stdlib.h>

#include "base/clock.h"

static _Thread_local struct fs_call *current;

void call_begin(struct fs_call *call)
{
	call->origin.arrived = clock_now();
	current = call;
}

void call_return(void)
{
	if (current)
		call_end(current);
	current = NULL;
}

struct fs_call *call_current(void)
{
	return current;
}

void call_take(struct fs_call *to)
{
	*to = *current;
	current = NULL;
}

void call_describe(struct fs_call *call, struct ns *ns, struct inode *inode, const char *name)
{
	if (!top_is_watched(call->stats->top) || call->hidden || call->origin.path)
		return;
	call->origin.path = ns_path(ns, inode, name);
	top_identify(call->stats->top, &call->origin);
}

void call_end(struct fs_call *call)
{
	struct call_stats *stats = call->stats;
	int64_t ended = call->abandoned_at ?: clock_now();
	bool failed = call->failed || call->abandoned_at;

	if (call->kind < CALL_KINDS) {
		histogram_add(&stats->kinds[call->kind].latency, ended - call->origin.arrived);
		if (failed)
			stats->kinds[call->kind].errors++;
	}
	if (!call->origin.path)
		return;
	top_identify(stats->top, &call->origin);
	top_record(stats->top, &call->origin, ended,
		   (struct top_usage){ { [TOP_CALLS] = 1,
					 [TOP_ERRORS] = failed,
					 [TOP_READ] = call->bytes_read,
					 [TOP_WRITTEN] = call->bytes_written } });
	free(call->origin.path);
}
