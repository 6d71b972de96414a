/*
 * cached_read.h: reading an object version through the memory cache, with read-ahead.
 *
 * Every range must lie inside the object. A read gives -ESTALE if it needs data from the store, and
 * the store no longer has this version.
 *
 * Without a reader (NULL) nothing is read ahead. Just the range is fetched, rounded out to
 * fetch_alignment(), or else the whole of an object of at most FILE_WHOLE_MAX.
 *
 * Ownership: the caller holds a reference to the version until the read has ended.
 * Threading: any thread, holding no lock. A read that finds its data cached, and starts no
 *            read-ahead, takes only the reader's lock and the version's.
 * Blocking:  version_read_start() never sleeps. The others wait for the disk and the store.
 */
#pragma once

#include "cache/file.h"
#include "memory/budget.h"
#include "memory/cached_extent.h"
#include "memory/object_version.h"
#include "read_context.h"

/* One read. It is the caller's memory, and must outlive the read. Set only @range and @done. */
struct version_read {
	struct range range; /* at most FILE_READ_MAX long */

	/*
	 * Runs under no lock, on any thread, and perhaps before version_read_start() has returned.
	 * It is usually a thread of the store, so it must neither sleep nor copy much.
	 */
	void (*done)(struct version_read *read, int result);

	/* The pinned extents that hold @range, for file_view_release(). Empty after a failure. */
	struct file_view view;

	/* Private to cached_read.c. */
	struct version *version;
	atomic_uint pending; /* the pieces being fetched, and one for the thread that starts them */
	atomic_int error;
	bool waits_for_memory; /* false for version_copy(), which is not counted as a read either */
	int64_t call_start;
	enum store_route unshared_route;
	struct memory_waiter memory;
	struct awaited_piece {
		struct extent_waiter waiter;
		struct version_read *read;
		size_t skip; /* where the piece starts in its extent */
	} pieces[FILE_VIEW_PIECES];
};

/*
 * Start @read. @reader may be NULL, and is not used after this call has returned.
 * Return: the result; or -EINPROGRESS, and @read->done() gets the result exactly once.
 */
int version_read_start(struct version *version, struct read_context *reader,
		       struct version_read *read);

/* The same, but wait for the result. */
int version_read(struct version *version, struct read_context *reader, struct range range,
		 struct file_view *view);

/* Copy @range to @out. This never waits for memory, so the caller may be holding extents. */
int version_copy(struct version *version, struct read_context *reader, struct range range,
		 char *out);

/*
 * Load @range into the disk cache, or with FILE_WARM_CHECK only check that it is there. See
 * file_warm().
 */
int version_warm(struct version *version, struct range range, enum file_warm_mode mode);

/* Pin @buf, and append to @view the @len bytes that start @skip bytes into it. */
static inline void view_add(struct file_view *view, struct buf *buf, size_t skip, size_t len)
{
	view->bufs[view->count] = buf_pin(buf);
	view->pieces[view->count++] = (struct iovec){ buf->data + skip, len };
}
