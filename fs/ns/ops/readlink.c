/*
 * Reading a symbolic link. Its target is taken from the object's metadata if it is there, and
 * otherwise from the object's contents, which is where other tools put it.
 */
#include <fcntl.h>
#include <string.h>

#include "ns/lookup/newest.h"
#include "ns/lookup/revalidate.h"
#include "open.h"

static int read_contents(struct ns *ns, struct inode *inode, bool is_newest, char out[PATH_MAX])
{
	struct file_view view;
	struct ns_file *open;
	int ret = is_newest ? open_unchecked(ns, inode, O_RDONLY, &open)
			    : ns_open(ns, inode, O_RDONLY, &open);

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

static int read_target(struct ns *ns, struct inode *inode, bool is_newest, char out[PATH_MAX])
{
	struct fields meta = { 0 };
	int ret = is_newest ? 0 : revalidate_if_forgotten(ns, inode);

	if (ret)
		return ret;
	LOCK(&ns->lock);
	ret = inode->type == S_IFLNK ? inode_get_meta_locked(inode, &meta) : -EINVAL;
	UNLOCK(&ns->lock);
	if (!ret && !meta_get_target(&meta, out, PATH_MAX))
		ret = read_contents(ns, inode, is_newest, out);
	fields_free(&meta);
	return ret;
}

/*
 * The kernel does not cache targets, so a link that has been replaced can answer with the new one.
 * That leaves the kernel's one retry after ESTALE for the file that the link leads to.
 */
int ns_readlink(struct ns *ns, struct inode *inode, char out[PATH_MAX])
{
	int ret = read_target(ns, inode, false, out);
	struct inode *newest;

	if (ret != -ESTALE || newest_find(ns, inode, NULL, true, &newest))
		return ret;
	if (newest->type == S_IFLNK)
		ret = read_target(ns, newest, true, out);
	ns_forget(ns, newest, 1);
	return ret;
}
