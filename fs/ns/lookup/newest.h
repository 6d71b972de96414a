/*
 * newest.h: finding the newest version of a file whose inode has turned out to be outdated, even
 * while another client keeps replacing the object.
 *
 * Blocking: waits for the store. Hold no pin.
 */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * Find the inode of a version that the store has held during the present system call, with its
 * complete metadata. It is for @name in the directory @inode; or, if @name is NULL, for the name
 * that the file @inode last had. With @to_read, a small file gets its data too.
 *
 * Return: 0, with a reference in *@out, which may already have been detached again; -ENOENT if
 * there is no such object; or another error.
 */
int newest_find(struct ns *ns, struct inode *inode, const char *name, bool to_read,
		struct inode **out);
