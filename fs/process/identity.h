/*
 * identity.h: which process a thread belongs to, and what that process is called.
 *
 * Threading: any thread.
 * Blocking:  these read /proc, so hold no lock.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define PROCESS_NAME_SIZE 16

struct process_identity {
	pid_t pid;
	char name[PROCESS_NAME_SIZE]; /* any bytes; empty if the process is unknown */
};

/* Read the start of the file @name in /proc/@pid as a string. Return: its length, or 0. */
size_t process_read_file(pid_t pid, const char *name, char *out, size_t size);

/* Put the name of the process @pid in @out. Return: false if there is no such process. */
bool process_name(pid_t pid, char out[PROCESS_NAME_SIZE]);

/*
 * Identify the process of @thread, which has made a request as the user @uid. If /proc shows no
 * such thread of that user, the result has the id @thread and no name. The thread has then exited,
 * or its id comes from another PID namespace and means somebody else in ours.
 */
struct process_identity process_identify(pid_t thread, uid_t uid);
