/*
 * key.h: turning a path in the tree into an object key.
 *
 * An inode holds only its own name, and its key is worked out when needed. So renaming a directory
 * changes one inode, however many are below it.
 */
#pragma once

#include "inode.h"

/*
 * A directory's key ends in '/', and the root's is empty. There is room for one byte more than the
 * longest valid key, so a key that was truncated to fit is still rejected as too long.
 */
struct ns_key {
	char text[STORE_KEY_MAX + 2];
};

void inode_key_locked(const struct inode *inode, struct ns_key *out) REQUIRES(ns_lock);

/* Join @dir, @name and @suffix. Return: 0; -ENAMETOOLONG; or -EILSEQ if @name is not UTF-8. */
int key_join(const struct ns *ns, const struct ns_key *dir, const char *name, const char *suffix,
	     struct ns_key *out);
