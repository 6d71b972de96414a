#include "fread.h"

#include <errno.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <wchar.h>

#include "read.h"
#include "source.h"

#ifdef __GLIBC__

/* In _flags2: the stream was opened with "m", and takes its bytes from a mapping of the file. */
#define GLIBC_MAPPED 1

/*
 * Return: how many bytes libc has buffered, after which the stream continues at the descriptor's
 * offset; or -1 if it does not, as after ungetc(). Only glibc lets us see this.
 */
static ssize_t count_buffered(FILE *stream)
{
	if (stream->_IO_save_base || stream->_flags2 & GLIBC_MAPPED || feof(stream) ||
	    fwide(stream, 0) > 0)
		return -1;
	return stream->_IO_read_end - stream->_IO_read_ptr;
}

#else

static ssize_t count_buffered(FILE *stream)
{
	return -1;
}

#endif

/*
 * As libc does, empty its buffer and then read() from the descriptor straight into @data. So those
 * who share the descriptor's offset get each byte once. Return: how many bytes have been read.
 */
static size_t read_directly(char *data, size_t len, FILE *stream, fread_function *real)
{
	ssize_t buffered = count_buffered(stream), got;
	size_t done;

	if (buffered < 0 || (size_t)buffered >= len)
		return 0;
	done = real(data, 1, buffered, stream);
	/* libc remembers the descriptor's offset, which we are about to move. This clears it. */
	if (fflush(stream))
		return done;
	while (try_read(fileno(stream), data + done, len - done, CURRENT_OFFSET, &got) && got > 0)
		done += got;
	return done;
}

bool try_fread(void *data, size_t size, size_t count, FILE *stream, fread_function *real,
	       size_t *result)
{
	int program_errno = errno, cancel_state;
	size_t len, done;
	struct statx file;

	if (__builtin_mul_overflow(size, count, &len) || len < DIRECT_READ_MIN)
		return false;
	if (__fwritable(stream) || !source_precheck(fileno(stream), &file)) {
		errno = program_errno;
		return false;
	}
	/* A cancelled thread would leave the stream locked. */
	pthread_testcancel();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	flockfile(stream);
	done = read_directly(data, len, stream, real);
	errno = program_errno;
	/* If we have stopped at an error or at the end of the file, libc meets and records it. */
	done += real((char *)data + done, 1, len - done, stream);
	funlockfile(stream);
	pthread_setcancelstate(cancel_state, NULL);
	*result = done / size;
	return true;
}
