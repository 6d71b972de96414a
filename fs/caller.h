/*
 * caller.h: what /proc says of the thread that made a request.
 *
 * The kernel's interrupts cannot tell us this. One comes for any signal, even one that the program
 * catches; none comes for a later signal; and none for direct I/O or read-ahead.
 */
#pragma once

#include <sys/types.h>

enum caller_fate {
	CALLER_HIDDEN, /* in another PID namespace, or gone */
	CALLER_LIVES,  /* or exits of its own accord */
	CALLER_KILLED, /* it has a signal that ends it, or is exiting because of one */
};

enum caller_fate caller_fate(pid_t thread);
