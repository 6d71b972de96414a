/*
 * cached_read.h: reading an object version through the memory cache, with read-ahead.
 *
 * Every range must lie inside the object. A read returns -ESTALE if it needs data from the store,
 * and the store no longer has this version.
 *
 * Threading: any thread.
 * Blocking:  reads wait for the disk and the store.
 */
#pragma once

#include "cache/file.h"
#include "memory/object_version.h"
#include "readahead.h"

/* The state of one reader, such as an open file handle. A zeroed struct is ready for use. */
struct read_context {
	struct readahead readahead GUARDED_BY(cache_lock);
	bool counted GUARDED_BY(cache_lock); /* this reader is counted in cache->readers_ahead */

	/* If not 0, nothing past this offset is fetched. It is set to the end of an upload part. */
	uint64_t limit;
	atomic_bool alone; /* the file has no other reader, so what has been read may be dropped */
};

void read_context_fini(struct cache *cache, struct read_context *reader);

/* Fill @view with the pinned extents that hold @range, which is at most FILE_READ_MAX long. */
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
