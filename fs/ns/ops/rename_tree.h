/*
 * rename_tree.h: moving all the objects below a directory, by copying and then deleting them.
 * A store that can rename the whole directory in one step is asked to do that instead.
 *
 * A file that has an inode is locked against changes from its copy until the rename ends, so that
 * it cannot be committed in between. Those files, and at least the newest thousand of the others,
 * are copied last, in the order of rename_order.h. The rest are handled in batches, by name. Their
 * names are kept in name spools (lists that spill to disk), so that memory use does not grow with
 * the directory.
 */
#pragma once

#include "ns/inode/key.h"

/*
 * Copy everything under the prefix @from to the prefix @to. @from is the key of @dir, which the
 * caller must have frozen with path_freeze(). Only then delete the originals. Open files carry on
 * under their new keys.
 *
 * The first failure stops the rename, so one of the two directories always has everything. The
 * inodes of files whose originals were deleted before a failure are detached.
 */
int rename_tree(struct ns *ns, struct inode *dir, const struct ns_key *from,
		const struct ns_key *to);
