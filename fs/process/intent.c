#include "intent.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "identity.h"

enum {
	ATTEMPTS = 5,
	FIRST_PAUSE_US = 20, /* each further pause is twice as long */
	ARGUMENTS = 4,
};

static bool kernel_is_safe;

/*
 * Before Linux 5.7, the read takes a lock that execve(2) holds while it looks its program up, so
 * the two would wait for each other.
 */
static void check_kernel(void)
{
	struct utsname system;

	kernel_is_safe = uname(&system) == 0 && strverscmp(system.release, "5.7") >= 0;
}

/*
 * Return: the number of the call that @thread is in, or -1. The kernel shows the call only once the
 * thread sleeps, and its request can reach us sooner.
 */
static long read_call(pid_t thread, unsigned long arguments[ARGUMENTS])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char text[128], *rest;

	pthread_once(&once, check_kernel);
	for (int attempt = 0; thread && kernel_is_safe && attempt < ATTEMPTS; attempt++) {
		long number;

		if (attempt)
			usleep(FIRST_PAUSE_US << (attempt - 1));
		if (!process_read_file(thread, "syscall", text, sizeof(text)))
			break;
		if (strcmp(text, "running\n") == 0)
			continue;
		number = strtol(text, &rest, 10);
		for (int i = 0; i < ARGUMENTS; i++)
			arguments[i] = strtoul(rest, &rest, 16);
		return number;
	}
	return -1;
}

enum caller_intent caller_intent(pid_t thread)
{
	unsigned long arguments[ARGUMENTS] = { 0 };

	switch (read_call(thread, arguments)) {
	case -1:
		return INTENT_UNKNOWN;
#ifdef SYS_open /* newer architectures have only the calls that take a directory */
	case SYS_open:
		return arguments[1] & O_CREAT ? INTENT_CREATE : INTENT_OPEN;
	case SYS_creat:
	case SYS_mkdir:
	case SYS_mknod:
	case SYS_symlink:
		return INTENT_CREATE;
	case SYS_rename:
	case SYS_link:
		return INTENT_RENAME;
#endif
	case SYS_openat:
		return arguments[2] & O_CREAT ? INTENT_CREATE : INTENT_OPEN;
	case SYS_mkdirat:
	case SYS_mknodat:
	case SYS_symlinkat:
		return INTENT_CREATE;
#ifdef SYS_renameat
	case SYS_renameat:
#endif
	case SYS_renameat2:
	case SYS_linkat:
		return INTENT_RENAME;
	default:
		return INTENT_LOOK;
	}
}

bool caller_stats_by_path(pid_t thread)
{
	unsigned long arguments[ARGUMENTS] = { 0 };

	switch (read_call(thread, arguments)) {
#ifdef SYS_stat
	case SYS_stat:
	case SYS_lstat:
		return true;
#endif
#ifdef SYS_newfstatat
	case SYS_newfstatat:
		return !(arguments[3] & AT_EMPTY_PATH);
#endif
	case SYS_statx:
		return !(arguments[2] & AT_EMPTY_PATH);
	default:
		return false;
	}
}
