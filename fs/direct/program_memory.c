#include "program_memory.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define LOG_INTERVAL (600 * SEC)

struct container_attach {
	const struct direct_caller *caller;
	struct program_memory *memory;
	int result;
};

/* This runs on a thread of its own, so that no other ever is in the caller's IPC namespace. */
static void *attach_in_container(void *arg)
{
	struct container_attach *attach = arg;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/ns/ipc", attach->caller->thread);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	if (setns(fd, CLONE_NEWIPC) == 0)
		attach->result = segment_attach(&attach->memory->name, attach->caller->uid,
						&attach->memory->map);
	close(fd);
	return NULL;
}

/* The segment's label tells whether we have looked in the right namespace. */
int program_memory_attach(const struct direct_caller *caller, const struct segment_name *name,
			  struct program_memory *out)
{
	struct container_attach attach = { caller, out,
					   segment_attach(name, caller->uid, &out->map) };
	pthread_t thread;

	out->name = *name;
	out->in_our_namespace = !attach.result;
	if (attach.result && caller->thread &&
	    !thread_start(&thread, "direct-attach", attach_in_container, &attach))
		pthread_join(thread, NULL);
	return attach.result;
}

void program_memory_register(struct program_memory *memory, struct fabric *fabric)
{
	static _Atomic int64_t next_log;
	struct err err;

	if (fabric->ops->import_block &&
	    fabric->ops->import_block(fabric, &memory->map,
				      memory->in_our_namespace ? &memory->name : NULL,
				      &memory->block, &err) &&
	    clock_rate_limit(&next_log, LOG_INTERVAL))
		log_warn("%s: a program's buffer is filled by HTTP: %s", fabric->ops->name,
			 err.msg);
}

void program_memory_detach(struct program_memory *memory)
{
	if (memory->block)
		memory->block->fabric->ops->release_block(memory->block, memory->exposed);
	huge_map_free(&memory->map);
}
