/*
 * For each function that is wrapped in this file, the linker redirects our calls to the wrapper (ld
 * --wrap), so callers need no annotation. meson.build lists the same functions. Calls that are made
 * inside shared libraries are not redirected, and so are not checked.
 */
#include "base/nosleep.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/util.h"

/* A no-sleep mutex is recognised by its pthread type, so it needs no special lock calls. */
#define NOSLEEP_TYPE PTHREAD_MUTEX_ERRORCHECK
#define GLIBC_TYPE_MASK 3

/* The wrappers are weak symbols, because some tests define their own to make these calls fail. */
#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__) __attribute__((weak));                                     \
	type __wrap_##name(__VA_ARGS__)

#define SLEEPS(type, name, arguments, ...)                                                         \
	WRAP(type, name, __VA_ARGS__)                                                              \
	{                                                                                          \
		might_sleep(#name "()");                                                           \
		return __real_##name arguments;                                                    \
	}

void __sanitizer_print_stack_trace(void) __attribute__((weak));

static _Thread_local unsigned held; /* how many no-sleep mutexes this thread holds */

void nosleep_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_settype(&attr, NOSLEEP_TYPE);
	pthread_mutex_init(mutex, &attr);
	pthread_mutexattr_destroy(&attr);
}

/* This reads a private field of glibc, because POSIX has no call that gives a mutex's type. */
static bool is_nosleep(const pthread_mutex_t *mutex)
{
	return (mutex->__data.__kind & GLIBC_TYPE_MASK) == NOSLEEP_TYPE;
}

static void print_stack(void)
{
	void *frames[32];

	if (__sanitizer_print_stack_trace)
		__sanitizer_print_stack_trace();
	else
		backtrace_symbols_fd(frames, backtrace(frames, ARRAY_SIZE(frames)), STDERR_FILENO);
}

void might_sleep(const char *what)
{
	if (!held)
		return;
	held = 0; /* printing the report makes wrapped calls too */
	fprintf(stderr, "%s: %s under a no-sleep lock\n", program_invocation_short_name, what);
	print_stack();
	abort();
}

WRAP(int, pthread_mutex_lock, pthread_mutex_t *mutex)
{
	if (is_nosleep(mutex))
		held++;
	else
		might_sleep("taking an ordinary mutex");
	if (__real_pthread_mutex_lock(mutex))
		abort(); /* the thread already holds this mutex */
	return 0;
}

WRAP(int, pthread_mutex_unlock, pthread_mutex_t *mutex)
{
	held -= is_nosleep(mutex);
	return __real_pthread_mutex_unlock(mutex);
}

static void might_wait(const pthread_mutex_t *released)
{
	if (held > is_nosleep(released))
		might_sleep("waiting on a condition");
}

WRAP(int, pthread_cond_wait, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	might_wait(mutex);
	return __real_pthread_cond_wait(cond, mutex);
}

WRAP(int, pthread_cond_clockwait, pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
     const struct timespec *until)
{
	might_wait(mutex);
	return __real_pthread_cond_clockwait(cond, mutex, clock, until);
}

static mode_t mode_argument(int flags, va_list args)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
}

WRAP(int, open64, const char *path, int flags, ...)
{
	va_list args;
	mode_t mode;

	might_sleep("open64()");
	va_start(args, flags);
	mode = mode_argument(flags, args);
	va_end(args);
	return __real_open64(path, flags, mode);
}

WRAP(int, openat64, int dir, const char *path, int flags, ...)
{
	va_list args;
	mode_t mode;

	might_sleep("openat64()");
	va_start(args, flags);
	mode = mode_argument(flags, args);
	va_end(args);
	return __real_openat64(dir, path, flags, mode);
}

SLEEPS(int, close, (fd), int fd)
SLEEPS(int, fallocate64, (fd, mode, offset, len), int fd, int mode, off_t offset, off_t len)
SLEEPS(int, fdatasync, (fd), int fd)
SLEEPS(FILE *, fopen64, (path, mode), const char *path, const char *mode)
SLEEPS(int, fstat64, (fd, st), int fd, struct stat *st)
SLEEPS(int, fstatat64, (dir, path, st, flags), int dir, const char *path, struct stat *st,
       int flags)
SLEEPS(int, fsync, (fd), int fd)
SLEEPS(int, ftruncate64, (fd, len), int fd, off_t len)
SLEEPS(int, linkat, (dir, path, to_dir, to_path, flags), int dir, const char *path, int to_dir,
       const char *to_path, int flags)
SLEEPS(int, mkdirat, (dir, path, mode), int dir, const char *path, mode_t mode)
SLEEPS(int, nanosleep, (span, left), const struct timespec *span, struct timespec *left)
SLEEPS(DIR *, opendir, (path), const char *path)
SLEEPS(int, poll, (fds, count, timeout), struct pollfd *fds, nfds_t count, int timeout)
SLEEPS(ssize_t, pread64, (fd, data, len, offset), int fd, void *data, size_t len, off_t offset)
SLEEPS(int, pthread_join, (thread, result), pthread_t thread, void **result)
SLEEPS(ssize_t, pwrite64, (fd, data, len, offset), int fd, const void *data, size_t len,
       off_t offset)
SLEEPS(ssize_t, read, (fd, data, len), int fd, void *data, size_t len)
SLEEPS(int, renameat, (dir, path, to_dir, to_path), int dir, const char *path, int to_dir,
       const char *to_path)
SLEEPS(int, stat64, (path, st), const char *path, struct stat *st)
SLEEPS(int, statvfs64, (path, fs), const char *path, struct statvfs *fs)
SLEEPS(int, sync_file_range, (fd, offset, len, flags), int fd, off_t offset, off_t len,
       unsigned flags)
SLEEPS(int, syncfs, (fd), int fd)
SLEEPS(int, unlinkat, (dir, path, flags), int dir, const char *path, int flags)
SLEEPS(int, usleep, (span), useconds_t span)
SLEEPS(ssize_t, write, (fd, data, len), int fd, const void *data, size_t len)
