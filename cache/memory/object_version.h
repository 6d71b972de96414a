/*
 * version.h: one unchanging version of an object, and the clean pages that we hold of it.
 *
 * A version that is still being uploaded has no ETag yet. It holds the parts that have gone
 * up, and what it has lost of them cannot be fetched.
 *
 * Ownership: reference counted.
 * Threading: any thread. Only the three in read.c sleep.
 */
#pragma once

#include "budget.h"
#include "cache/file.h"
#include "read/readahead.h"

struct version {
	struct cache *cache;
	struct store_object object; /* set before anybody reads through it */
	atomic_bool gone;	    /* the store has told us that it holds another, or none */
	atomic_bool unread;	    /* pages have come since a handle last read */

	/* Under the cache's lock. */
	unsigned refs;
	void *extents; /* a tsearch(3) tree */
	pthread_cond_t extent_completed;
	struct fields meta; /* that came with a GET of all of it, until somebody takes it */
	bool has_meta;
	time_t meta_time; /* the object's, by that GET; or 0 */

	char key[];
};

/* Who reads, and what becomes of the pages afterwards. */
struct read_context {
	struct readahead readahead; /* under the cache's lock, as is the next */
	bool counted;		    /* among those that share the memory for read-ahead */
	uint64_t limit;		    /* if set, the end of a part, past which nothing is fetched */
	atomic_bool alone;	    /* nobody else reads this file */
};

struct version *version_create(struct cache *cache, const char *key); /* NULL without memory */
struct version *version_get(struct version *version);
void version_put(struct version *version); /* takes NULL */
void version_put_locked(struct version *version);

/* Keep @buf, and become its owner, as the bytes of @range. None may be held yet. */
void version_add_extent(struct version *version, struct range range, struct buf *buf);

/* Return: the extent that was adopted for @range, pinned; or NULL if it was evicted. */
struct buf *version_pin_extent(struct version *version, struct range range);

/*
 * @heir has the same bytes as @version. It gets the extents that it lacks, if they are not in use.
 * Return: whether there were any.
 */
bool version_move_extents(struct version *to, struct version *version);

/* Return: whether there was any metadata to move to @out. */
bool version_take_meta(struct version *version, struct fields *out);

/* Drop the extents that meet @range. Nobody may be reading through the version. */
void version_drop_extents(struct version *version, struct range range);

/*
 * read.c: all want a range inside the object, and give -ESTALE if they need the store and it
 * no longer has this version. A view is of at most FILE_READ_MAX bytes. Copying never waits for
 * memory, so its caller may hold some.
 */
int version_read(struct version *version, struct read_context *reader, struct range range,
		 struct file_view *view);
int version_copy(struct version *version, struct read_context *reader, struct range range,
		 char *out);
int version_warm(struct version *version, struct range range, enum file_warm_mode mode);
void read_context_fini(struct cache *cache, struct read_context *reader);

/* Pin @buf, and add its @len bytes at @skip. */
static inline void view_add(struct file_view *view, struct buf *buf, size_t skip, size_t len)
{
	view->bufs[view->count] = buf_pin(buf);
	view->pieces[view->count++] = (struct iovec){ buf->data + skip, len };
}
