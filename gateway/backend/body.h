/*
 * body.h: the streams through which a request's body goes to a back end, and a reply's body comes
 * from one. Both kinds of back end provide them, so HTTP and RDMA transfers need not know the kind.
 *
 * Threading: a reader or writer is used by one thread at a time, except for verify().
 * Blocking:  every operation may sleep.
 * Errors:    a negative errno, with @error set.
 */
#pragma once

#include <sys/types.h>

#include "backend/byte_range.h"

struct body_reader {
	const struct body_reader_ops *ops;

	/*
	 * The bytes of the object that this reader yields. The length may be SIZE_UNKNOWN if @fd is
	 * -1.
	 */
	struct byte_range range;

	/*
	 * The open file that holds those bytes, for use with sendfile(2), or -1 if there is none.
	 */
	int fd;
};

struct body_reader_ops {
	/*
	 * Read exactly @len bytes into @buf. @buf may be shared memory that the client can change
	 * at any time, so an implementation must only write to it, and never read from it.
	 */
	int (*read)(struct body_reader *reader, void *buf, size_t len, struct s3_error *error);

	/*
	 * Read up to @room bytes, waiting only if none are available. @room must not be more than
	 * what is left of the range. Return: the number of bytes read, or 0 at the end of the body.
	 */
	ssize_t (*read_some)(struct body_reader *reader, void *buf, size_t room,
			     struct s3_error *error);

	/*
	 * Fail if the data may have changed since the reader was opened. Any thread may call this.
	 */
	int (*verify)(struct body_reader *reader, struct s3_error *error);

	void (*close)(struct body_reader *reader);
};

/*
 * Written data is not stored until the caller calls commit_put() (storage.h) or finish() (proxy.h).
 */
struct body_writer {
	const struct body_writer_ops *ops;
};

struct body_writer_ops {
	int (*write)(struct body_writer *writer, const void *data, size_t len,
		     struct s3_error *error);

	/* Free the writer. Its data is discarded unless commit_put() or finish() has stored it. */
	void (*close)(struct body_writer *writer);
};
