#include "caller.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

#define BIT_OF(number) ((uint64_t)1 << ((number)-1))

/* The signals whose default action is to be ignored, or only to stop the program. */
#define NONFATAL_SIGNALS                                                                           \
	(BIT_OF(SIGCHLD) | BIT_OF(SIGCONT) | BIT_OF(SIGURG) | BIT_OF(SIGWINCH) | BIT_OF(SIGSTOP) | \
	 BIT_OF(SIGTSTP) | BIT_OF(SIGTTIN) | BIT_OF(SIGTTOU))

enum {
	EXIT_CODE_FIELD = 52, /* fields of /proc/PID/stat, numbered as in proc(5) */
	NAME_FIELD = 2,
	/*
	 * The most descriptors to search at a close; each takes microseconds. This is the usual
	 * RLIMIT_NOFILE.
	 */
	DESCRIPTORS_MAX = 1024
};

struct proc_status {
	uint64_t thread_pending, process_pending; /* masks of signals */
	uint64_t blocked, ignored, caught;
	uint64_t process, tracer;
	uint64_t descriptors; /* the size of its descriptor table; 0 once it is exiting */
};

static FILE *open_proc(pid_t thread, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, name);
	return fopen(path, "re");
}

static bool read_status(pid_t thread, struct proc_status *out)
{
	const struct {
		const char *label;
		uint64_t *value;
		int base;
	} fields[] = {
		{ "SigPnd:", &out->thread_pending, 16 }, { "ShdPnd:", &out->process_pending, 16 },
		{ "SigBlk:", &out->blocked, 16 },	 { "SigIgn:", &out->ignored, 16 },
		{ "SigCgt:", &out->caught, 16 },	 { "FDSize:", &out->descriptors, 10 },
		{ "TracerPid:", &out->tracer, 10 },	 { "Tgid:", &out->process, 10 },
	};
	FILE *file = open_proc(thread, "status");
	size_t found = 0, capacity = 0;
	char *line = NULL;

	if (!file)
		return false;
	while (getline(&line, &capacity, file) > 0) {
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			const char *value = skip_prefix(line, fields[i].label);

			if (value)
				*fields[i].value = strtoull(value, NULL, fields[i].base);
			found += value != NULL;
		}
	}
	free(line);
	fclose(file);
	return found == ARRAY_SIZE(fields);
}

/*
 * Whether a signal is the cause of @thread's exit. Call this only for a thread that is exiting. Any
 * other thread might be closing its files for an exec. Reading /proc/PID/stat blocks until that is
 * done, and the close may itself be waiting for our reply.
 */
static bool exits_by_signal(pid_t thread)
{
	FILE *file = open_proc(thread, "stat");
	char text[2048];
	const char *field;

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/* The program's name, in parentheses, may itself contain spaces and parentheses. */
	field = strrchr(text, ')');
	for (int i = NAME_FIELD; field && i < EXIT_CODE_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field && WIFSIGNALED(strtol(field, NULL, 10));
}

enum caller_state caller_state(pid_t thread)
{
	struct proc_status status;
	uint64_t fatal;

	if (!thread || !read_status(thread, &status))
		return CALLER_HIDDEN;
	fatal = ~(NONFATAL_SIGNALS | status.blocked | status.ignored | status.caught);
	if (status.tracer) /* a debugger can suppress any signal but SIGKILL */
		fatal = BIT_OF(SIGKILL);
	if (status.process_pending & fatal)
		return CALLER_KILLED;
	/*
	 * Once the thread is exiting, go by its exit code and not by its pending signals. Even a
	 * normal exit sends SIGKILL to the process's other threads, and one of those threads may be
	 * the one that closes the files, so a pending SIGKILL proves nothing.
	 */
	if (status.descriptors ? status.thread_pending & fatal : exits_by_signal(thread))
		return CALLER_KILLED;
	return CALLER_ALIVE;
}

/*
 * Signal 0 is never delivered, and only tests whether the thread exists. The kernel looks the
 * thread up before it checks permissions, so any result but ESRCH means that the thread is in that
 * process.
 */
bool caller_belongs_to(pid_t thread, pid_t process)
{
	return thread && process && (tgkill(process, thread, 0) == 0 || errno != ESRCH);
}

pid_t caller_process(pid_t thread)
{
	struct proc_status status;

	if (caller_belongs_to(thread, thread))
		return thread;
	return thread && read_status(thread, &status) ? (pid_t)status.process : 0;
}

/*
 * Check whether the mount @mount_id is ours, by its device number. Mount ids differ between mount
 * namespaces, so the id is looked up in the caller's own mountinfo.
 */
static enum caller_descriptor match_mount(pid_t thread, uint64_t mount_id, dev_t device)
{
	FILE *file = device ? open_proc(thread, "mountinfo") : NULL;
	enum caller_descriptor match = DESCRIPTOR_UNKNOWN;
	char *line = NULL, *rest;
	size_t capacity = 0;

	if (!file)
		return match;
	while (match == DESCRIPTOR_UNKNOWN && getline(&line, &capacity, file) > 0) {
		unsigned long major;

		if (strtoull(line, &rest, 10) != mount_id)
			continue;
		strtoull(rest, &rest, 10); /* skip the id of the parent mount */
		major = strtoul(rest, &rest, 10);
		match = makedev(major, strtoul(rest + 1, NULL, 10)) == device ? DESCRIPTOR_FOUND
									      : DESCRIPTOR_NONE;
	}
	free(line);
	fclose(file);
	return match;
}

static bool read_number(const char *text, const char *label, int base, uint64_t *out)
{
	const char *line = strstr(text, label);

	if (line)
		*out = strtoull(line + strlen(label), NULL, base);
	return line;
}

/*
 * Check whether a descriptor of @thread is open for writing on our file. @name is its entry in the
 * directory @fdinfo. An equal inode number is not enough, because an object has the same inode
 * number on every mount of its bucket, so the mount is compared too. fdinfo has the "ino" line only
 * from Linux 5.14.
 */
static enum caller_descriptor match_descriptor(pid_t thread, int fdinfo, const char *name,
					       dev_t device, uint64_t inode)
{
	int fd = openat(fdinfo, name, O_RDONLY | O_CLOEXEC);
	uint64_t flags, mount_id, number;
	char text[256];
	ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	bool closed = len < 0 && errno == ENOENT;

	if (fd >= 0)
		close(fd);
	if (closed)
		return DESCRIPTOR_NONE;
	text[MAX(len, 0)] = '\0';
	if (!read_number(text, "\nflags:", 8, &flags) ||
	    !read_number(text, "\nmnt_id:", 10, &mount_id) ||
	    !read_number(text, "\nino:", 10, &number))
		return DESCRIPTOR_UNKNOWN;
	return number == inode && (flags & O_ACCMODE) != O_RDONLY
		       ? match_mount(thread, mount_id, device)
		       : DESCRIPTOR_NONE;
}

enum caller_descriptor caller_find_descriptor(pid_t thread, dev_t device, uint64_t inode)
{
	enum caller_descriptor match = DESCRIPTOR_NONE;
	unsigned count = 0;
	char path[48];
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%d/fdinfo", thread);
	dir = opendir(path);
	if (!dir)
		return DESCRIPTOR_UNKNOWN;
	for (struct dirent *entry; match == DESCRIPTOR_NONE && (entry = readdir(dir));)
		if (*entry->d_name != '.')
			match = ++count > DESCRIPTORS_MAX
					? DESCRIPTOR_UNKNOWN
					: match_descriptor(thread, dirfd(dir), entry->d_name,
							   device, inode);
	closedir(dir);
	return match;
}
