/*
 * caller.h: what /proc says of the thread that made a request.
 *
 * The kernel's interrupts cannot tell us this. One comes for any signal, even one that the program
 * catches; none comes for a later signal; and none for direct I/O or read-ahead.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum caller_state {
	CALLER_HIDDEN, /* in another PID namespace, or gone */
	CALLER_ALIVE,  /* or exits of its own accord */
	CALLER_KILLED, /* it has a signal that ends it, or is exiting because of one */
};

enum caller_state caller_state(pid_t thread);

/* Return: the process that @thread belongs to; or 0, if it is hidden. */
pid_t caller_process(pid_t thread);
bool caller_belongs_to(pid_t thread, pid_t process); /* quicker; either may be 0 */

enum caller_descriptor {
	DESCRIPTOR_NONE,
	DESCRIPTOR_FOUND,
	DESCRIPTOR_UNKNOWN, /* /proc will not say, or there are too many descriptors to look through
			     */
};

/* Whether @thread has a descriptor that can write this file. One that is exiting has none. */
enum caller_descriptor caller_find_descriptor(pid_t thread, dev_t device, uint64_t inode);
