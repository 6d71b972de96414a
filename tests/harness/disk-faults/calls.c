/*
 * A library to preload into the gateway. It records each call that changes or syncs a file below
 * $DISK_FAULTS_ROOT. At the Nth such call, it kills the process or starts to return an error.
 *
 * $DISK_FAULTS_PLAN is a file that holds a struct fault_plan. The test may rewrite it between
 * requests. $DISK_FAULTS_TRACE gets a line for each call, with its name, its errno and its paths,
 * separated by tabs.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

struct fault_plan {
	atomic_int countdown; /* the fault is injected at the call that brings this to 0 */
	/*
	 * If this is 0, the process is killed. Otherwise that call fails with this errno, and so
	 * does every later one except unlinkat(), as on a full disk.
	 */
	int error;
};

struct traced_call {
	const char *name;
	char path[PATH_MAX], to[PATH_MAX]; /* @to is empty except in a rename */
	bool watched;
};

static const char *root;
static struct fault_plan *plan;
static int trace;

__attribute__((constructor)) static void set_up(void)
{
	const char *plan_path = getenv("DISK_FAULTS_PLAN");
	const char *trace_path = getenv("DISK_FAULTS_TRACE");
	int fd;

	if (!plan_path || !trace_path)
		abort();
	fd = open(plan_path, O_RDWR | O_CLOEXEC);
	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	trace = open(trace_path, O_WRONLY | O_APPEND | O_CLOEXEC);
	root = getenv("DISK_FAULTS_ROOT");
	if (plan == MAP_FAILED || trace < 0 || !root)
		abort();
}

/* Find the path of @name in the directory @fd, or of @fd itself if @name is NULL. */
static void resolve(int fd, const char *name, char path[PATH_MAX])
{
	char link[32];
	ssize_t len;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	len = readlink(link, path, PATH_MAX - 1);
	len = len < 0 ? 0 : len;
	snprintf(path + len, PATH_MAX - len, "%s%s", name ? "/" : "", name ?: "");
}

/* Return: whether to make the real call. If not, errno is set to the injected error. */
static bool should_proceed(struct traced_call *call, int fd, const char *name)
{
	int left;

	if (!root)
		return true;
	resolve(fd, name, call->path);
	call->watched = strncmp(call->path, root, strlen(root)) == 0;
	if (!call->watched)
		return true;
	left = atomic_fetch_sub(&plan->countdown, 1) - 1;
	if (left > 0 || (left < 0 && strcmp(call->name, "unlinkat") == 0))
		return true;
	if (!plan->error)
		raise(SIGKILL);
	errno = plan->error;
	return false;
}

static long record(const struct traced_call *call, long result)
{
	int error = errno;

	if (call->watched)
		dprintf(trace, "%s\t%d\t%s\t%s\n", call->name, result < 0 ? error : 0, call->path,
			call->to);
	errno = error;
	return result;
}

#define REAL(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))

/* The body of a function that changes @name in the directory @fd, or @fd itself. */
#define WATCH(function, fd, name, ...)                                                             \
	struct traced_call call = { #function, "", "", false };                                    \
	return record(&call, should_proceed(&call, fd, name) ? REAL(function)(__VA_ARGS__) : -1)

static int create(int dir, const char *name, int flags, mode_t mode)
{
	WATCH(openat64, dir, name, dir, name, flags, mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int openat64(int dir, const char *name, int flags, ...)
{
	mode_t mode = 0;
	va_list args;

	if (!(flags & (O_CREAT | O_TRUNC)) && (flags & O_TMPFILE) != O_TMPFILE)
		return REAL(openat64)(dir, name, flags);
	va_start(args, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(args, mode_t);
	va_end(args);
	return create(dir, name, flags, mode);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	WATCH(mkdirat, dir, name, dir, name, mode);
}

int unlinkat(int dir, const char *name, int flags)
{
	WATCH(unlinkat, dir, name, dir, name, flags);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	struct traced_call call = { .name = "renameat2" };

	resolve(to_dir, to, call.to);
	if (!should_proceed(&call, from_dir, from))
		return record(&call, -1);
	return record(&call, REAL(renameat2)(from_dir, from, to_dir, to, flags));
}

ssize_t write(int fd, const void *data, size_t len)
{
	WATCH(write, fd, NULL, fd, data, len);
}

ssize_t copy_file_range(int from, off64_t *from_at, int to, off64_t *to_at, size_t len,
			unsigned flags)
{
	WATCH(copy_file_range, to, NULL, from, from_at, to, to_at, len, flags);
}

int ftruncate64(int fd, off64_t size)
{
	WATCH(ftruncate64, fd, NULL, fd, size);
}

int fallocate64(int fd, int mode, off64_t offset, off64_t len)
{
	WATCH(fallocate64, fd, NULL, fd, mode, offset, len);
}

int fsetxattr(int fd, const char *name, const void *value, size_t len, int flags)
{
	WATCH(fsetxattr, fd, NULL, fd, name, value, len, flags);
}

int futimens(int fd, const struct timespec times[2])
{
	WATCH(futimens, fd, NULL, fd, times);
}

int fchmod(int fd, mode_t mode)
{
	WATCH(fchmod, fd, NULL, fd, mode);
}

int fchown(int fd, uid_t owner, gid_t group)
{
	WATCH(fchown, fd, NULL, fd, owner, group);
}

int fsync(int fd)
{
	WATCH(fsync, fd, NULL, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
