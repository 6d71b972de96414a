#include "busy_processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "process/identity.h"

enum {
	PROCESSES_SHOWN = 5
};

/* AT_STATX_DONT_SYNC keeps the kernel from asking the file's filesystem, which may be stuck. */
static bool is_on(int dir, const char *link, dev_t device)
{
	struct statx st;

	return statx(dir, link, AT_STATX_DONT_SYNC, 0, &st) == 0 &&
	       makedev(st.stx_dev_major, st.stx_dev_minor) == device;
}

static bool has_link_to(pid_t pid, const char *kind, dev_t device)
{
	bool found = false;
	char path[48];
	DIR *links;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, kind);
	if (is_on(AT_FDCWD, path, device))
		return true;
	links = strcmp(kind, "cwd") != 0 ? opendir(path) : NULL;
	if (!links)
		return false;
	for (struct dirent *link; !found && (link = readdir(links));)
		found = is_on(dirfd(links), link->d_name, device);
	closedir(links);
	return found;
}

void busy_processes_describe(dev_t device, struct strbuf *out)
{
	DIR *processes = opendir("/proc");
	unsigned count = 0;

	if (!processes)
		return;
	for (struct dirent *each; count <= PROCESSES_SHOWN && (each = readdir(processes));) {
		pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
		char name[PROCESS_NAME_SIZE];

		if (pid <= 0 || pid == getpid() ||
		    !(has_link_to(pid, "cwd", device) || has_link_to(pid, "fd", device) ||
		      has_link_to(pid, "map_files", device)) ||
		    !process_name(pid, name))
			continue;
		if (count++ == PROCESSES_SHOWN)
			strbuf_puts(out, " and more");
		else
			strbuf_printf(out, "%s%s (%d)", out->len ? ", " : "", name, pid);
	}
	closedir(processes);
}
