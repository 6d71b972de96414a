#include "daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/service.h"

#define MMAP_THRESHOLD (128 * KIB)
#define ARENAS_MAX 4

/*
 * By default, glibc makes up to eight arenas for each processor, and raises its mmap threshold to
 * the size of the largest buffer that has been freed. Buffers of that size then come from the
 * arenas, each of which keeps them for ever.
 */
void daemon_limit_heap(void)
{
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	mallopt(M_ARENA_MAX, ARENAS_MAX);
}

void daemon_prepare_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
	service_raise_limit(RLIMIT_NOFILE);
}

static int wait_for_child(pid_t child, int ready_fd)
{
	int status;
	char byte;

	if (TEMP_FAILURE_RETRY(read(ready_fd, &byte, 1)) == 1)
		return EXIT_SUCCESS;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFSIGNALED(status))
		log_error("the daemon died: %s", strsignal(WTERMSIG(status)));
	return EXIT_FAILURE;
}

int daemon_fork(int *ready_fd, struct err *err)
{
	int ends[2], ret;
	pid_t child;

	/*
	 * An inherited NOTIFY_SOCKET belongs to whichever systemd service ran this command. A
	 * background daemon must not report its own state there.
	 */
	unsetenv("NOTIFY_SOCKET");
	if (pipe2(ends, O_CLOEXEC))
		return err_sys(err, "pipe");
	child = fork();
	if (child > 0) {
		close(ends[1]);
		_exit(wait_for_child(child, ends[0]));
	}
	ret = child < 0 ? err_sys(err, "fork") : 0;
	close(ends[0]);
	if (ret)
		close(ends[1]);
	else
		*ready_fd = ends[1];
	return ret;
}

/*
 * Detaching is delayed until the mount works, so that Ctrl-C can still end a slow attempt to mount.
 */
static void detach_from_terminal(int ready_fd)
{
	int null = open("/dev/null", O_RDWR);

	setsid();
	if (chdir("/"))
		log_warn("cannot leave the working directory: %s", strerror(errno));
	log_use_syslog();
	for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null >= 0)
		close(null);
	if (write(ready_fd, "", 1) != 1)
		log_warn("the command that started the mount has gone");
	close(ready_fd);
}

void daemon_ready(int ready_fd)
{
	if (ready_fd >= 0)
		detach_from_terminal(ready_fd);
	service_notify("READY=1");
}

void daemon_stopping(void)
{
	signal(SIGTERM, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	service_notify("STOPPING=1");
}
