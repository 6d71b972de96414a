#include "fread.h"

#include <errno.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <wchar.h>

#include "read.h"
#include "source.h"

/*
 * We read at the stream's position, and then seek past those bytes. If that is not to the start of
 * a block, libc fills its buffer through the kernel, at the cost of a request to the store. Only a
 * read of this size makes up for that.
 */
#define UNALIGNED_MIN (32 * MIB)

/* Only glibc shows whether ungetc() has been used, so that the next bytes may not be the file's. */
static bool is_plain_input(FILE *stream)
{
#ifdef __GLIBC__
	return !stream->_IO_save_base && !feof(stream) && fwide(stream, 0) <= 0;
#else
	return false;
#endif
}

/* Return: how many bytes have been read. The stream's position has moved by as many. */
static size_t read_start(void *data, size_t len, FILE *stream, uint64_t file_size)
{
	off_t offset = is_plain_input(stream) ? ftello(stream) : -1;
	uint64_t end = offset + len, block = MAX(__fbufsize(stream), BUFSIZ);
	ssize_t got;

	if (offset < 0 || (end % block && end < file_size && len < UNALIGNED_MIN) ||
	    !try_read(fileno(stream), data, len, offset, &got) || got <= 0 ||
	    fseeko(stream, offset + got, SEEK_SET))
		return 0;
	/* Make libc forget the descriptor's offset, which the program may share with others. */
	if ((offset + got) % block == 0)
		fflush(stream);
	return got;
}

bool try_fread(void *data, size_t size, size_t count, FILE *stream, fread_function *real,
	       size_t *result)
{
	int program_errno = errno, cancel_state;
	size_t len, done = 0, got;
	struct statx file;

	if (__builtin_mul_overflow(size, count, &len) || len < DIRECT_READ_MIN)
		return false;
	if (__fwritable(stream) || !source_precheck(fileno(stream), len, &file)) {
		errno = program_errno;
		return false;
	}
	/* A cancelled thread would leave the stream locked. */
	pthread_testcancel();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	flockfile(stream);
	while ((got = read_start((char *)data + done, len - done, stream, file.stx_size)))
		done += got;
	errno = program_errno;
	done += real((char *)data + done, 1, len - done, stream);
	funlockfile(stream);
	pthread_setcancelstate(cancel_state, NULL);
	*result = done / size;
	return true;
}
