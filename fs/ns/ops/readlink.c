/*
 * Reading a symbolic link. Its target is taken from the object's metadata if it is there, and
 * otherwise from the object's contents, which is where other tools put it.
 */
#include <fcntl.h>
#include <string.h>

#include "ns/lookup/revalidate.h"

static int read_target(struct ns *ns, struct inode *inode, char out[PATH_MAX])
{
	struct file_view view;
	struct ns_file *open;
	int ret = ns_open(ns, inode, O_RDONLY, &open);

	if (ret)
		return ret;
	ret = file_read(open->handle, 0, PATH_MAX - 1, &view);
	for (unsigned i = 0; i < view.count; i++)
		out = mempcpy(out, view.pieces[i].iov_base, view.pieces[i].iov_len);
	*out = '\0';
	file_view_release(&view);
	ns_close(ns, open);
	return ret;
}

int ns_readlink(struct ns *ns, struct inode *inode, char out[PATH_MAX])
{
	struct fields meta = { 0 };
	int ret = revalidate_if_forgotten(ns, inode);

	if (ret)
		return ret;
	LOCK(&ns->lock);
	ret = inode->type == S_IFLNK ? inode_get_meta_locked(inode, &meta) : -EINVAL;
	UNLOCK(&ns->lock);
	if (!ret && !meta_get_target(&meta, out, PATH_MAX))
		ret = read_target(ns, inode, out);
	fields_free(&meta);
	return ret;
}
