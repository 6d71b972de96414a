/* tree.h: moving all the objects below a directory. */
#pragma once

#include "ns/inode/inode.h"

/*
 * Copy all that is under @from, the key of the frozen @dir, to @to, and only then delete it. Files
 * that have inodes go on under their new keys.
 *
 * The first failure ends it, so one of the two has everything. The files whose originals have been
 * deleted by then are detached.
 */
int tree_move(struct ns *ns, struct inode *dir, const struct key *from, const struct key *to);
