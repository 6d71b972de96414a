#include "passed_fd.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

/* For how long after INIT we check access to the root directory ourselves. See needs_check(). */
#define CHECK_PERIOD (10 * SEC)

/* These can be global, because a process serves only one session. */
static struct fuse_lowlevel_ops inner; /* the operations that are wrapped */
static _Atomic int64_t check_until;

/*
 * Ask for POSIX ACLs, which makes the kernel enforce file modes. If the kernel does not support
 * ACLs, libfuse ends the session, so the mount never runs with its modes unenforced.
 */
static void init_with_acls(void *data, struct fuse_conn_info *conn)
{
	struct mount *mount = data;

	conn->want |= FUSE_CAP_POSIX_ACL;
	check_until = clock_now() + CHECK_PERIOD;
	/*
	 * Keep the kernel from caching the root directory's entries until check_until. Otherwise a
	 * system call that skipped the kernel's permission check could reuse another user's cached
	 * lookup, and we would get no request to check.
	 */
	ns_uncache_root_names(mount->ns, check_until);
	inner.init(data, conn);
}

/*
 * The kernel checks no file modes until we have replied to INIT. A system call that is made while
 * the daemon is starting has therefore skipped the check on the root directory, and is blocked in
 * its first request. The kernel does check the later steps of that system call. So we check
 * requests on the root directory ourselves, but only for a short time after INIT, because we know
 * less about a caller than the kernel does (its capabilities, for example).
 *
 * Return: whether this request needs our check. If so, @root has the directory's attributes.
 */
static bool needs_check(fuse_req_t req, fuse_ino_t node, struct stat *root)
{
	struct mount *mount = mount_of(req);
	struct ns_entry entry;

	if (node != FUSE_ROOT_ID || fuse_req_ctx(req)->uid == 0 || clock_now() > check_until ||
	    mount->options->default_permissions)
		return false;
	ns_peek(mount->ns, ns_root(mount->ns), &entry);
	*root = entry.attr;
	return true;
}

/*
 * Supplementary groups come from /proc. For a caller that /proc does not show, such as one in
 * another PID namespace, only the primary group counts.
 */
static bool is_in_group(fuse_req_t req, gid_t group)
{
	bool found = fuse_req_ctx(req)->gid == group;
	gid_t *groups = found ? NULL : malloc(NGROUPS_MAX * sizeof(*groups));
	int count = groups ? fuse_req_getgroups(req, NGROUPS_MAX, groups) : 0;

	for (int i = 0; i < MIN(count, NGROUPS_MAX); i++)
		found |= groups[i] == group;
	free(groups);
	return found;
}

/* @wanted is a mask of R_OK, W_OK and X_OK. */
static bool mode_allows(fuse_req_t req, const struct stat *root, unsigned wanted)
{
	unsigned granted = root->st_mode;

	if (fuse_req_ctx(req)->uid == root->st_uid)
		granted >>= 6;
	else if (is_in_group(req, root->st_gid))
		granted >>= 3;
	return (granted & wanted) == wanted;
}

/* Return: true if the request is allowed. Otherwise this has replied with EACCES. */
static bool check_access(fuse_req_t req, fuse_ino_t node, unsigned wanted)
{
	struct stat root;

	if (!needs_check(req, node, &root) || mode_allows(req, &root, wanted))
		return true;
	reply_error(req, EACCES);
	return false;
}

static bool may_set_attrs(fuse_req_t req, const struct stat *root, const struct stat *st,
			  int to_set)
{
	const int touch = FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_ATIME_NOW | FUSE_SET_ATTR_MTIME |
			  FUSE_SET_ATTR_MTIME_NOW;

	if (fuse_req_ctx(req)->uid != root->st_uid)
		return (!to_set || to_set == touch) && mode_allows(req, root, to_set ? W_OK : 0);
	if ((to_set & FUSE_SET_ATTR_UID) && st->st_uid != root->st_uid)
		return false;
	return !(to_set & FUSE_SET_ATTR_GID) || st->st_gid == root->st_gid ||
	       is_in_group(req, st->st_gid);
}

static void checked_setattr(fuse_req_t req, fuse_ino_t node, struct stat *st, int to_set,
			    struct fuse_file_info *fi)
{
	struct stat root;

	if (needs_check(req, node, &root) && !may_set_attrs(req, &root, st, to_set))
		reply_error(req, EPERM);
	else
		inner.setattr(req, node, st, to_set, fi);
}

static void checked_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	if (check_access(req, parent, X_OK))
		inner.lookup(req, parent, name);
}

/*
 * mkdir, unlink and the rest need no wrapper. The kernel checks their write permission after it has
 * looked the name up, and so after INIT.
 */
static void checked_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
			   struct fuse_file_info *fi)
{
	if (check_access(req, parent, W_OK | X_OK))
		inner.create(req, parent, name, mode, fi);
}

static void checked_opendir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	if (check_access(req, node, R_OK))
		inner.opendir(req, node, fi);
}

/*
 * When the kernel asks for an ACL, reply ENODATA, which means that the file has none. Any other
 * error would make the kernel deny access to the file.
 */
static void checked_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t buffer_size)
{
	if (skip_prefix(name, "system.posix_acl_"))
		reply_error(req, ENODATA);
	else if (check_access(req, node, R_OK))
		inner.getxattr(req, node, name, buffer_size);
}

static void checked_setxattr(fuse_req_t req, fuse_ino_t node, const char *name, const char *value,
			     size_t len, int flags)
{
	if (check_access(req, node, W_OK))
		inner.setxattr(req, node, name, value, len, flags);
}

static void checked_removexattr(fuse_req_t req, fuse_ino_t node, const char *name)
{
	if (check_access(req, node, W_OK))
		inner.removexattr(req, node, name);
}

void passed_fd_enforce_modes(struct fuse_lowlevel_ops *ops)
{
	inner = *ops;
	ops->init = init_with_acls;
	ops->setattr = checked_setattr;
	ops->lookup = checked_lookup;
	ops->create = checked_create;
	ops->opendir = checked_opendir;
	ops->getxattr = checked_getxattr;
	ops->setxattr = checked_setxattr;
	ops->removexattr = checked_removexattr;
}
