/*
 * open_check.h: choosing how an open for reading makes sure that its version can be read.
 *
 * The name may have been looked up as long as ttl ago. If the object has been replaced since, the
 * open can still send the kernel to the new version, but a read could only fail.
 *
 * Blocking: it may wait for the disk cache and the kernel, but not for the store.
 */
#pragma once

#include "ns/inode/ns_state.h"

enum open_check {
	CHECK_NOTHING,
	CHECK_BY_HEAD,
	CHECK_BY_GET, /* of the whole of a small file, which its first read would fetch anyway */
};

/* @opener is NULL if the file will not be read through the page cache. */
enum open_check open_check_choose(struct ns *ns, struct inode *inode,
				  const struct ns_opener *opener);
