#include "key_place.h"

#include <stdio.h>
#include <string.h>

void key_find_locked(struct ns *ns, struct inode *top, const char *path, struct key_place *out)
{
	*out = (struct key_place){ .inode = top, .rest = out->names.text };
	snprintf(out->names.text, sizeof(out->names.text), "%s", path);
	while (out->rest && *out->rest && out->inode && !out->inode->file) {
		out->dir = out->inode;
		out->name = strsep(&out->rest, "/");
		out->inode = inode_child_locked(ns, out->dir, out->name);
	}
}
