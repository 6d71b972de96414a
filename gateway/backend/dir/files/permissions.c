#include "backend/dir/files/permissions.h"

#include <sys/xattr.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/object_lookup.h"

/* Return: 0, -ENOSPC or -EDQUOT, or -EPERM for any other failure to change the owner. */
static int try_chown(int fd, uid_t owner, gid_t group)
{
	if (!fchown(fd, owner, group))
		return 0;
	return errno == ENOSPC || errno == EDQUOT ? -errno : -EPERM;
}

/* Return: true if the ACL of @from was copied to @to, or if there is none to copy. */
static bool copy_acl(int from, int to)
{
	static const char name[] = "system.posix_acl_access";
	char acl[4 * KIB];
	ssize_t len = fgetxattr(from, name, acl, sizeof(acl));

	if (len < 0)
		return errno == ENODATA || errno == EOPNOTSUPP;
	return fsetxattr(to, name, acl, len, 0) == 0;
}

/*
 * An unprivileged gateway cannot change a file's owner. That is not an error: only the group is set
 * in that case.
 */
int inherit_permissions(struct served_root *root, const struct object_name *name, int fd)
{
	SCOPED_FD bucket = fs_open_dir(root->fd, name->bucket);
	struct object_info info;
	struct stat st = { 0 };
	SCOPED_FD old = bucket < 0 ? -ENOENT : object_find(bucket, name->key, &st, &info, NULL);
	int ret;

	if (old < 0)
		return 0; /* object_commit() repeats the lookup, and reports any real error */
	ret = try_chown(fd, st.st_uid, st.st_gid);
	if (ret == -EPERM)
		ret = try_chown(fd, -1, st.st_gid);
	if (ret == -EPERM)
		st.st_mode &= ~S_IRWXG; /* those rights were meant for the old group */
	else if (ret)
		return ret;

	/* If the ACL cannot be copied, the mode alone could admit users whom the ACL kept out. */
	if (!copy_acl(old, fd))
		st.st_mode &= S_IRWXU;
	return fchmod(fd, st.st_mode & ACCESSPERMS) ? -errno : 0;
}
