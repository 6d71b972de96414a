/* Wrappers that the linker puts around library calls, so that the Nth call can be made to fail. */
#include "nth.h"

#include <fcntl.h>
#include <jansson.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "base/thread.h"
#include "wrap.h"

/* A timed wait up to this long is a normal pause for space to be freed. A longer one is a hang. */
#define PAUSE_MAX (10 * SEC)

#define TORN_WRITE_MIN (8 * KIB)

static struct nth_plan plan;
static atomic_bool begun, struck;
static atomic_uint calls;
static _Thread_local int spared;
static _Atomic int64_t skipped;

/* Serialises appending to the log. It is read without the lock, when the cache is idle. */
LOCK_CLASS(nth_log_lock);
static struct nth_log_lock log_lock = { PTHREAD_MUTEX_INITIALIZER };
char nth_log[16 * KIB];

static bool inject(enum nth_fault fault)
{
	unsigned call;

	if (!begun || spared || fault != plan.fault)
		return false;
	call = ++calls;
	if (plan.onward ? call < plan.nth : call != plan.nth)
		return false;
	struck = true;
	return true;
}

void nth_begin(void)
{
	begun = true;
}

void nth_end(void)
{
	begun = false;
}

bool nth_injected(void)
{
	return struck;
}

bool nth_injected_kind(enum nth_fault fault)
{
	return struck && fault == plan.fault;
}

bool nth_left_doubt(void)
{
	return nth_injected_kind(NTH_LOST_REPLY) || nth_injected_kind(NTH_REPEATED_THEN_LOST);
}

void nth_recover(void)
{
	begun = struck = false;
}

bool nth_was_reached(void)
{
	return calls >= plan.nth;
}

void nth_exempt_thread(bool spare)
{
	spared += spare ? 1 : -1;
}

enum memstore_fault nth_store_fault(void)
{
	if (inject(NTH_LOST_REQUEST)) {
		nth_skip_time(PAUSE_MAX); /* as if the request had timed out */
		return MEMSTORE_LOSE_REQUEST;
	}
	if (inject(NTH_LOST_REPLY))
		return MEMSTORE_LOSE_REPLY;
	if (begun && !spared && nth_injected_kind(NTH_REPEATED_THEN_LOST) && calls++ == plan.nth)
		return MEMSTORE_LOSE_REQUEST;
	return inject(NTH_REPEATED_THEN_LOST) || inject(NTH_REPEATED_REQUEST) ? MEMSTORE_REPEAT
									      : MEMSTORE_NO_FAULT;
}

static bool no_memory(void)
{
	return inject(NTH_ALLOCATION) && fail_with(ENOMEM);
}

WRAP(void *, malloc, size_t size)
{
	return no_memory() ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
	return no_memory() ? NULL : __real_calloc(count, size);
}

WRAP(void *, realloc, void *old, size_t size)
{
	return no_memory() ? NULL : __real_realloc(old, size);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size)
{
	return no_memory() ? NULL : __real_reallocarray(old, count, size);
}

WRAP(char *, strdup, const char *text)
{
	return no_memory() ? NULL : __real_strdup(text);
}

WRAP(char *, strndup, const char *text, size_t len)
{
	return no_memory() ? NULL : __real_strndup(text, len);
}

WRAP(int, vasprintf, char **out, const char *fmt, va_list args)
{
	return no_memory() ? -1 : __real_vasprintf(out, fmt, args);
}

WRAP(int, asprintf, char **out, const char *fmt, ...)
{
	va_list args;
	int len;

	va_start(args, fmt);
	len = __wrap_vasprintf(out, fmt, args);
	va_end(args);
	return len;
}

WRAP(void *, tsearch, const void *key, void **root, comparison_fn_t compare)
{
	return no_memory() ? NULL : __real_tsearch(key, root, compare);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *),
     void *arg)
{
	return no_memory() ? EAGAIN : __real_pthread_create(thread, attr, run, arg);
}

static bool no_disk(void)
{
	return (inject(NTH_DISK_ERROR) && fail_with(EIO)) ||
	       (inject(NTH_DISK_FULL) && fail_with(ENOSPC));
}

/* A long write that fails is torn: its first half reaches the file. */
WRAP(ssize_t, pwrite64, int fd, const void *data, size_t len, off_t offset)
{
	int error;

	if (!no_disk())
		return __real_pwrite64(fd, data, len, offset);
	error = errno;
	if (len >= TORN_WRITE_MIN)
		__real_pwrite64(fd, data, len / 2, offset);
	return fail_with(error);
}

WRAP(int, openat64, int dir, const char *path, int flags, mode_t mode)
{
	bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;

	return creates && no_disk() ? -1 : __real_openat64(dir, path, flags, mode);
}

WRAP(int, mkdirat, int dir, const char *path, mode_t mode)
{
	return no_disk() ? -1 : __real_mkdirat(dir, path, mode);
}

WRAP(int, linkat, int dir, const char *path, int to_dir, const char *to_path, int flags)
{
	return no_disk() ? -1 : __real_linkat(dir, path, to_dir, to_path, flags);
}

WRAP(int, ftruncate64, int fd, off_t len)
{
	return no_disk() ? -1 : __real_ftruncate64(fd, len);
}

WRAP(int, fallocate64, int fd, int mode, off_t offset, off_t len)
{
	return no_disk() ? -1 : __real_fallocate64(fd, mode, offset, len);
}

/* No test needs its data to survive a power cut, so skip the slow flush. */
WRAP(int, fdatasync, int fd)
{
	return no_disk() ? -1 : 0;
}

WRAP(int, fsync, int fd)
{
	return __wrap_fdatasync(fd);
}

void nth_skip_time(int64_t span)
{
	skipped += span;
}

WRAP(int64_t, clock_now, void)
{
	return __real_clock_now() + skipped;
}

/* After a fault, advance the clock instead of pausing. Thousands of runs would take too long. */
WRAP(int, cond_wait_until, pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline)
{
	int64_t left = deadline - __wrap_clock_now();

	if (struck && left <= PAUSE_MAX) {
		nth_skip_time(MAX(left, 0));
		return -ETIMEDOUT;
	}
	return __real_cond_wait_until(cond, lock,
				      deadline == FOREVER ? FOREVER : __real_clock_now() + left);
}

/* Collect the log in memory. It is printed only if the run fails. */
WRAP(void, log_write, enum log_level level, const char *fmt, ...)
{
	LOCK_GUARD(&log_lock);
	size_t len = strlen(nth_log);
	char line[KIB];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	snprintf(nth_log + len, sizeof(nth_log) - len, "  log: %s\n", line);
}

void nth_arm(struct nth_plan new_plan)
{
	json_set_alloc_funcs(__wrap_malloc, free);
	nth_recover();
	plan = new_plan;
	calls = spared = 0;
	*nth_log = '\0';
}
