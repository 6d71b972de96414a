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

	/* The bytes that it yields. The length may be SIZE_UNKNOWN if there is no @fd. */
	struct byte_range range;

	/* A file in which @range lies, for sendfile(2), or -1. */
	int fd;
};

struct body_reader_ops {
	/* Read exactly @len bytes. @buf may be a client's shared memory, so never read it back. */
	int (*read)(struct body_reader *reader, void *buf, size_t len, struct s3_error *error);

	/*
	 * Read the bytes that are available, waiting only if there are none. @room must not be more
	 * than what is left of the range. Return: their number, or 0 at the end of the body.
	 */
	ssize_t (*read_some)(struct body_reader *reader, void *buf, size_t room,
			     struct s3_error *error);

	/* Fail if the data may have changed since it was opened. Any thread may call this. */
	int (*verify)(struct body_reader *reader, struct s3_error *error);

	void (*close)(struct body_reader *reader);
};

/* What is written takes effect only with the storage's commit_put() or the proxy's finish(). */
struct body_writer {
	const struct body_writer_ops *ops;
};

struct body_writer_ops {
	int (*write)(struct body_writer *writer, const void *data, size_t len,
		     struct s3_error *error);

	/* Free the writer, and discard its data unless that has taken effect. */
	void (*close)(struct body_writer *writer);
};
