/*
 * program_memory.h: attaching a program's segment, and registering it with the fabric.
 *
 * Threading: any thread.
 * Blocking:  all of these sleep.
 */
#pragma once

#include "transport/fabric.h"

/* Who has sent an ioctl. @thread is 0 if it is in a PID namespace that we cannot see. */
struct direct_caller {
	uid_t uid;
	pid_t thread;
};

struct program_memory {
	struct huge_map map;
	struct segment_name name;
	bool in_our_namespace;
	struct fabric_block *block; /* NULL unless the memory is registered */
	atomic_bool exposed;	    /* a transfer for one of its tokens may still arrive */
};

/* @out must be zeroed. Return: as for segment_attach(). */
int program_memory_attach(const struct direct_caller *caller, const struct segment_name *name,
			  struct program_memory *out);

/* If this fails, as it does past RLIMIT_MEMLOCK, the log says why, and the memory is for HTTP. */
void program_memory_register(struct program_memory *memory, struct fabric *fabric);

void program_memory_detach(struct program_memory *memory);
