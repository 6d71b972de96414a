/* setattr.h: changing the metadata of a file or directory, as chmod, chown and utimes do. */
#pragma once

#include "ns/ns.h"

/*
 * Apply @edit to the inode's metadata, and store the result. For a file that is being written, the
 * result is stored with its next commit.
 */
int attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit);
