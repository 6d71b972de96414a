#include "page_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/event.h"

#define REPLY_TIMEOUT SEC

/* One FUSE_NOTIFY_RETRIEVE. The asker and the reply each have a reference, as the reply may be
 * late. */
struct page_query {
	atomic_uint refs;
	atomic_size_t found;
	struct event answered;
};

static void query_put(struct page_query *query, unsigned refs)
{
	if (atomic_fetch_sub(&query->refs, refs) == refs) {
		event_fini(&query->answered);
		free(query);
	}
}

/* Return: how many bytes the kernel has in a row from @off on, up to the size of one request. */
static size_t count_cached(struct fuse_session *session, fuse_ino_t node, uint64_t off, size_t len)
{
	struct page_query *query = calloc(1, sizeof(*query));
	uint64_t seen;
	size_t found;
	bool sent;

	if (!query)
		return 0;
	query->refs = 2;
	event_init(&query->answered);
	seen = event_count(&query->answered);
	sent = fuse_lowlevel_notify_retrieve(session, node, len, (off_t)off, query) == 0;
	if (sent)
		event_wait(&query->answered, seen, clock_now() + REPLY_TIMEOUT);
	found = query->found;
	query_put(query, sent ? 1 : 2);
	return found;
}

bool page_cache_has(void *session, struct inode *inode, uint64_t size)
{
	for (uint64_t off = 0, found; off < size; off += found) {
		found = count_cached(session, (uintptr_t)inode, off, size - off);
		if (!found)
			return false;
	}
	return true;
}

void page_cache_take_reply(fuse_req_t req, void *cookie, fuse_ino_t node, off_t off,
			   struct fuse_bufvec *data)
{
	struct page_query *query = cookie;

	query->found = fuse_buf_size(data);
	event_signal(&query->answered);
	query_put(query, 1);
	fuse_reply_none(req);
}
