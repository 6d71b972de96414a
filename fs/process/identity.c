#include "identity.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t process_read_file(pid_t pid, const char *name, char *out, size_t size)
{
	char path[48];
	ssize_t len;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	len = read(fd, out, size - 1);
	close(fd);
	if (len <= 0)
		return 0;
	out[len] = '\0';
	return len;
}

bool process_name(pid_t pid, char out[PROCESS_NAME_SIZE])
{
	char line[PROCESS_NAME_SIZE + 1];
	size_t len = process_read_file(pid, "comm", line, sizeof(line));

	if (len)
		*(char *)mempcpy(out, line, len - 1) = '\0'; /* without the newline */
	return len;
}

/* The line has the real, effective, saved and filesystem ids. A FUSE request carries the last. */
static uid_t filesystem_uid(char *ids)
{
	uid_t uid = -1;

	for (int i = 0; i < 4; i++)
		uid = strtoul(ids, &ids, 10);
	return uid;
}

/* The kernel escapes newlines in the name on the first line, so a name cannot forge the others. */
struct process_identity process_identify(pid_t thread, uid_t uid)
{
	struct process_identity found = { .pid = thread };
	char status[512], *process, *ids;

	if (!thread || !process_read_file(thread, "status", status, sizeof(status)))
		return found;
	process = strstr(status, "\nTgid:");
	ids = strstr(status, "\nUid:");
	if (process && ids && filesystem_uid(strchr(ids, ':') + 1) == uid) {
		found.pid = (pid_t)strtol(strchr(process, ':') + 1, NULL, 10);
		process_name(found.pid, found.name);
	}
	return found;
}
