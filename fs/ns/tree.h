/* tree.h: moving all the objects below a directory. */
#pragma once

#include "inode.h"

/*
 * Copy all that is under @from, the key of the frozen @dir, to @to, and only then delete it. Files
 * that have inodes go on under their new keys. @to_marker: there is a marker at @to already.
 *
 * If a copy fails, the others are deleted again. If a delete fails, the rest are left, and the
 * files that have moved are detached.
 */
int tree_move(struct ns *ns, struct inode *dir, const struct key *from, const struct key *to,
	      bool to_marker);
