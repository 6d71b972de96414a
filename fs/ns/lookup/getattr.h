/* getattr.h: getting an inode's attributes, from the store if they are unknown or have expired. */
#pragma once

#include "ns/ns.h"

/* Copy the inode's metadata to @out, as far as it is known. ns_getattr() fetches it. */
int attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out);
