/*
 * The functions of libc that the preload replaces. Each tries the direct path, and otherwise calls
 * the function that the program would have called without us. Nothing else is exported.
 */

/* These would make libc's headers rename some of the functions that are defined here. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "copy.h"
#include "fread.h"
#include "history.h"
#include "read.h"
#include "source.h"
#include "stream_table.h"

#undef fread_unlocked

#define EXPORT __attribute__((visibility("default")))

/* What programs that were built with _FORTIFY_SOURCE call. @room is the size of the buffer. */
ssize_t __read_chk(int fd, void *data, size_t len, size_t room);
ssize_t __pread_chk(int fd, void *data, size_t len, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *data, size_t len, off64_t offset, size_t room);
size_t __fread_chk(void *data, size_t room, size_t size, size_t count, FILE *stream);
size_t __fread_unlocked_chk(void *data, size_t room, size_t size, size_t count, FILE *stream);

/* clang-format off */
#define EACH_FUNCTION(DO)                                                                          \
	DO(read) DO(__read_chk) DO(readv)                                                          \
	DO(pread) DO(pread64) DO(__pread_chk) DO(__pread64_chk)                                    \
	DO(preadv) DO(preadv64) DO(preadv2) DO(preadv64v2)                                         \
	DO(fread) DO(fread_unlocked) DO(__fread_chk) DO(__fread_unlocked_chk)                      \
	DO(sendfile) DO(sendfile64) DO(copy_file_range)
/* clang-format on */

#define DECLARE_NEXT(name) static void *_Atomic next_##name;
EACH_FUNCTION(DECLARE_NEXT)

/* The next definition of @name. Another library's constructor may need it before ours has run. */
#define NEXT(name) ((__typeof__(&(name)))find_next(&next_##name, #name))

static void *find_next(void *_Atomic *known, const char *name)
{
	if (!*known)
		*known = dlsym(RTLD_NEXT, name);
	return *known;
}

/* Look up all the functions now, since a signal handler must not call dlsym(). */
__attribute__((constructor)) static void start(void)
{
#define FIND_NEXT(name) NEXT(name);
	EACH_FUNCTION(FIND_NEXT)
	if (history_init() == 0)
		stream_table_init();
}

/* libc's headers give the parameters reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT ssize_t read(int fd, void *data, size_t len)
{
	ssize_t result;

	if (try_read(fd, data, len, CURRENT_OFFSET, &result))
		return result;
	return NEXT(read)(fd, data, len);
}

EXPORT ssize_t __read_chk(int fd, void *data, size_t len, size_t room)
{
	ssize_t result;

	if (len <= room && try_read(fd, data, len, CURRENT_OFFSET, &result))
		return result;
	return NEXT(__read_chk)(fd, data, len, room);
}

EXPORT ssize_t readv(int fd, const struct iovec *iov, int count)
{
	ssize_t result;

	if (try_readv(fd, iov, count, CURRENT_OFFSET, &result))
		return result;
	return NEXT(readv)(fd, iov, count);
}

EXPORT ssize_t pread(int fd, void *data, size_t len, off_t offset)
{
	ssize_t result;

	if (offset >= 0 && try_read(fd, data, len, offset, &result))
		return result;
	return NEXT(pread)(fd, data, len, offset);
}

EXPORT ssize_t pread64(int fd, void *data, size_t len, off64_t offset)
{
	ssize_t result;

	if (offset >= 0 && try_read(fd, data, len, offset, &result))
		return result;
	return NEXT(pread64)(fd, data, len, offset);
}

EXPORT ssize_t __pread_chk(int fd, void *data, size_t len, off_t offset, size_t room)
{
	ssize_t result;

	if (len <= room && offset >= 0 && try_read(fd, data, len, offset, &result))
		return result;
	return NEXT(__pread_chk)(fd, data, len, offset, room);
}

EXPORT ssize_t __pread64_chk(int fd, void *data, size_t len, off64_t offset, size_t room)
{
	ssize_t result;

	if (len <= room && offset >= 0 && try_read(fd, data, len, offset, &result))
		return result;
	return NEXT(__pread64_chk)(fd, data, len, offset, room);
}

EXPORT ssize_t preadv(int fd, const struct iovec *iov, int count, off_t offset)
{
	ssize_t result;

	if (offset >= 0 && try_readv(fd, iov, count, offset, &result))
		return result;
	return NEXT(preadv)(fd, iov, count, offset);
}

EXPORT ssize_t preadv64(int fd, const struct iovec *iov, int count, off64_t offset)
{
	ssize_t result;

	if (offset >= 0 && try_readv(fd, iov, count, offset, &result))
		return result;
	return NEXT(preadv64)(fd, iov, count, offset);
}

EXPORT ssize_t preadv2(int fd, const struct iovec *iov, int count, off_t offset, int flags)
{
	ssize_t result;

	if (!flags && try_readv(fd, iov, count, offset, &result))
		return result;
	return NEXT(preadv2)(fd, iov, count, offset, flags);
}

EXPORT ssize_t preadv64v2(int fd, const struct iovec *iov, int count, off64_t offset, int flags)
{
	ssize_t result;

	if (!flags && try_readv(fd, iov, count, offset, &result))
		return result;
	return NEXT(preadv64v2)(fd, iov, count, offset, flags);
}

EXPORT size_t fread(void *data, size_t size, size_t count, FILE *stream)
{
	size_t result;

	if (try_fread(data, size, count, stream, NEXT(fread), &result))
		return result;
	return NEXT(fread)(data, size, count, stream);
}

EXPORT size_t fread_unlocked(void *data, size_t size, size_t count, FILE *stream)
{
	size_t result;

	if (try_fread(data, size, count, stream, NEXT(fread_unlocked), &result))
		return result;
	return NEXT(fread_unlocked)(data, size, count, stream);
}

EXPORT size_t __fread_chk(void *data, size_t room, size_t size, size_t count, FILE *stream)
{
	size_t result;

	if (size * count <= room && try_fread(data, size, count, stream, NEXT(fread), &result))
		return result;
	return NEXT(__fread_chk)(data, room, size, count, stream);
}

EXPORT size_t __fread_unlocked_chk(void *data, size_t room, size_t size, size_t count, FILE *stream)
{
	size_t result;

	if (size * count <= room &&
	    try_fread(data, size, count, stream, NEXT(fread_unlocked), &result))
		return result;
	return NEXT(__fread_unlocked_chk)(data, room, size, count, stream);
}

EXPORT ssize_t sendfile(int out, int in, off_t *offset, size_t len)
{
	ssize_t result;

	if (sizeof(off_t) == sizeof(off64_t) &&
	    try_sendfile(out, in, (off64_t *)offset, len, &result))
		return result;
	return NEXT(sendfile)(out, in, offset, len);
}

EXPORT ssize_t sendfile64(int out, int in, off64_t *offset, size_t len)
{
	ssize_t result;

	if (try_sendfile(out, in, offset, len, &result))
		return result;
	return NEXT(sendfile64)(out, in, offset, len);
}

EXPORT ssize_t copy_file_range(int in, off64_t *in_offset, int out, off64_t *out_offset, size_t len,
			       unsigned flags)
{
	ssize_t result;

	if (!flags && try_copy_file_range(in, in_offset, out, out_offset, len, &result))
		return result;
	return NEXT(copy_file_range)(in, in_offset, out, out_offset, len, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
