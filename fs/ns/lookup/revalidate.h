/*
 * revalidate.h: refreshing an inode that is already in the tree, from its object or its marker.
 *
 * Blocking: all may wait for the store.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* Ask the store about the inode, whatever the ttl. If it has been replaced, it is detached. */
int revalidate_now(const struct path_pin *pin);

/*
 * Before an inode is changed, fetch its current version and metadata, whatever the ttl. Nothing is
 * fetched for the root, or for an inode that is detached or unsaved. Return: 0; -ESTALE if another
 * client has replaced or removed the object; or the store's error.
 */
int revalidate_before_change(const struct path_pin *pin);

/*
 * If the inode has not been looked up since a refresh or a lock, do that now. The kernel comes
 * without a lookup through a working directory or a bind mount, or if it could not expire the name.
 * Return: 0; -ESTALE if the name no longer leads to the inode; or the store's error. Hold no pin.
 */
int revalidate_if_forgotten(struct ns *ns, struct inode *inode);
bool revalidate_is_due(struct ns *ns, struct inode *inode); /* quick: whether that would ask */

/*
 * Refresh the attributes. To save a HEAD, they may be taken from a prefetched reply, from the GET
 * of a small file that is open for reading, or from the listing of a directory.
 */
int revalidate_attrs(const struct path_pin *pin);

/* The file is being opened for reading. Give it any data and attributes that were prefetched. */
void revalidate_from_prefetch(const struct path_pin *pin);
