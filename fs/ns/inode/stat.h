/* attrs.h: between an inode's metadata and what stat(2) shows. */
#pragma once

#include "path_pin.h"

void attrs_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out);

/* A copy of its metadata, which is fetched if need be. */
int attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out);

/* Change what the store has now, or what a file that is being written will store. */
int attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit);

/* The metadata of a new inode in @dir. The caller frees @out whatever the result. */
int attrs_for_new(const struct visit *dir, const char *name, mode_t type,
		  const struct ns_maker *maker, struct fields *out);
