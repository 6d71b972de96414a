/*
 * caller.h: reading from /proc the state of the thread that made a FUSE request.
 *
 * FUSE interrupts cannot tell us whether that thread has been killed. The kernel sends one for any
 * signal, even one that the program catches. It sends none for a second signal, and none at all for
 * direct I/O or read-ahead.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum caller_state {
	CALLER_HIDDEN, /* not in /proc: it is in another PID namespace, or has gone */
	CALLER_ALIVE,  /* running, or exiting normally */
	CALLER_KILLED, /* a fatal signal is pending, or it is exiting because of one */
};

enum caller_state caller_state(pid_t thread);

/* Return: the id of the process that @thread belongs to, or 0 if /proc does not show it. */
pid_t caller_process(pid_t thread);

/*
 * Whether @thread is a thread of @process. This is faster than caller_process(), as it does not
 * read /proc. False if either argument is 0.
 */
bool caller_belongs_to(pid_t thread, pid_t process);

enum caller_descriptor {
	DESCRIPTOR_NONE,
	DESCRIPTOR_FOUND,

	/* /proc does not tell, or there are too many descriptors to search. */
	DESCRIPTOR_UNKNOWN,
};

/*
 * Search the descriptors of @thread for one that is open for writing on the file that has these
 * @device and @inode numbers. A thread that is exiting has no descriptors left.
 */
enum caller_descriptor caller_find_descriptor(pid_t thread, dev_t device, uint64_t inode);
