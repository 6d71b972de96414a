#include "backend/dir/filesystem_check.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/temp_file.h"
#include "backend/dir/files/xattr_record.h"

static int probe_features(struct temp_entry *temp, struct err *err)
{
	static const struct timespec times[2] = { { 1, 1 }, { 1, 1 } };
	struct stat st;

	if (fsetxattr(temp->fd, RECORD_XATTR, "", 0, 0) && errno == EOPNOTSUPP)
		return err_set(err, -EOPNOTSUPP,
			       "its filesystem lacks user.* extended attributes, which hold the "
			       "objects' metadata (tmpfs has them from Linux 6.6)");
	if (futimens(temp->fd, times) || fstat(temp->fd, &st))
		return err_sys(err, "cannot set the time of a file");
	if (st.st_mtim.tv_nsec != 1)
		return err_set(err, -EOPNOTSUPP,
			       "its filesystem lacks nanosecond times, which ETags are made from");
	if (temp_move(temp, temp->dir, "probe", RENAME_NOREPLACE) == -EINVAL)
		return err_set(err, -EOPNOTSUPP, "its filesystem lacks RENAME_NOREPLACE");
	unlinkat(temp->dir, "probe", 0);
	return 0;
}

int filesystem_check(struct served_root *root, struct err *err)
{
	struct temp_entry temp;
	struct statfs filesystem;
	int ret = temp_create_file(root, &temp);

	root->on_tmpfs = !fstatfs(root->temps, &filesystem) && filesystem.f_type == TMPFS_MAGIC;
	if (!ret)
		ret = probe_features(&temp, err);
	else if (ret == -ENOSPC || ret == -EDQUOT)
		ret = 0; /* a full disk must still be served, so that clients can empty it */
	else
		err_format(err, "cannot create a file in " PRIVATE_AREA ": %s", strerror(-ret));
	temp_discard(&temp);
	return ret;
}
