/*
 * flock_rename.h: carrying locks along when their files are renamed. A lease is on a key, so the
 * new key's is taken before the rename, and the old key's is released after it.
 *
 * Blocking: both functions may wait for the store.
 */
#pragma once

#include "ns/inode/ns_state.h"

struct flock_moves {
	struct flock_move *list;
};

/*
 * @from and @to are the keys of a file, or of a directory, which must be frozen. Call
 * flock_rename_end() whatever the result. -EBUSY: another node holds the lock on a key that a
 * locked file is to have.
 */
int flock_rename_begin(struct ns *ns, const char *from, const char *to, struct flock_moves *out);

/* The same for the unnamed file @inode, which is about to get the key @to. */
int flock_link_begin(struct ns *ns, struct inode *inode, const char *to, struct flock_moves *out);

void flock_rename_end(struct ns *ns, struct flock_moves *moves, const char *to, bool renamed);
