/*
 * rename_tree.h: moving all the objects below a directory, by copying and then deleting them.
 *
 * Files that have inodes are held from their copy until the end, so that none can commit in
 * between. The other objects are handled in batches, with their names in spools, so that memory use
 * does not grow with the directory.
 */
#pragma once

#include "ns/inode/key.h"

/*
 * Copy everything under @from, which is the key of the frozen @dir, to @to. Only then delete the
 * originals. Open files carry on under their new keys.
 *
 * The first failure stops the rename, so one of the two directories always has everything. The
 * inodes of files whose originals were deleted before a failure are detached.
 */
int rename_tree(struct ns *ns, struct inode *dir, const struct ns_key *from,
		const struct ns_key *to);
