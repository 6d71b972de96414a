/* key_place.h: following an object key down the tree of inodes. */
#pragma once

#include "key.h"

/* How far the inodes go along a path. */
struct key_place {
	struct inode
		*dir; /* the deepest directory on it that has an inode; NULL for an empty path */
	const char *name;    /* the next name after @dir */
	struct inode *inode; /* of that name, or NULL; for an empty path, the top */
	char *rest;	     /* what follows that name and a slash, or NULL if no slash does */
	struct ns_key names; /* the storage of @name and @rest */
};

/* Follow @path down from @top, up to the first name that is not a known directory. */
void key_find_locked(struct ns *ns, struct inode *top, const char *path, struct key_place *out)
	REQUIRES(ns_lock);
