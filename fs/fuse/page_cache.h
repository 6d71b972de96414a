/*
 * page_cache.h: asking the kernel whether its page cache has a file.
 *
 * Threading: any thread. The answer comes as a request, so some other worker must be free to read
 *            it.
 * Blocking:  page_cache_has() waits for that, for up to a second.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "ns/ns.h"

/*
 * The has_pages() of a struct ns_opener, whose context is the struct fuse_session. The kernel
 * answers with the bytes themselves, so this is only for small files.
 */
bool page_cache_has(void *session, struct inode *inode, uint64_t size);

/* The retrieve_reply() operation. */
void page_cache_take_reply(fuse_req_t req, void *cookie, fuse_ino_t node, off_t off,
			   struct fuse_bufvec *data);
