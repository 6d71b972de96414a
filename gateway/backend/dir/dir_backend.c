#include "backend/dir/files/root.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "backend/dir/dir_backend.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/xattr_record.h"
#include "backend/dir/multipart/upload.h"

#define PRIVATE_AREA ".s3rdma" /* no bucket's name starts with a dot */
#define FORMAT "v1"

int root_sync_change(int dir, struct s3_error *error)
{
	if (!fsync(dir))
		return 0;
	return s3_error_set(error, S3_ERR_INTERNAL,
			    "the change was made, but may not be on disk: %s", strerror(errno));
}

static int ensure_dir(int parent, const char *name, int *out, struct err *err)
{
	if (mkdirat(parent, name, 0700) == 0 ? fsync(parent) : errno != EEXIST)
		return err_sys(err, "cannot create the directory %s", name);
	*out = fs_open_dir(parent, name);
	if (*out < 0)
		return err_set(err, *out, "cannot open the directory %s: %s", name,
			       strerror(-*out));
	return 0;
}

static int refuse_other_format(void *err, int dir, const char *name, unsigned type)
{
	if (type != DT_DIR || name[0] != 'v' || strcmp(name, FORMAT) == 0)
		return 0;
	return err_set(err, -EPROTO, PRIVATE_AREA " has format %s; this version knows only " FORMAT,
		       name);
}

static int open_private_area(struct served_root *root, struct err *err)
{
	SCOPED_FD current = -1;
	int ret = ensure_dir(root->fd, PRIVATE_AREA, &root->private_area, err);

	if (ret)
		return ret;
	if (flock(root->private_area, LOCK_EX | LOCK_NB)) {
		if (errno == EWOULDBLOCK)
			return err_set(err, -EBUSY, "another gateway is serving it");
		return err_sys(err, "cannot lock " PRIVATE_AREA);
	}
	err_format(err, "cannot read " PRIVATE_AREA);
	ret = fs_scan(root->private_area, refuse_other_format, err);
	if (!ret)
		ret = ensure_dir(root->private_area, FORMAT, &current, err);
	if (!ret)
		ret = ensure_dir(current, "tmp", &root->temps, err);
	if (!ret)
		ret = ensure_dir(current, "uploads", &root->uploads, err);
	return ret;
}

static int reclaim(struct served_root *root, struct err *err)
{
	int ret = fs_clear(root->temps);

	path_replay_intent(root);
	/* A bucket may have been made and not synced. This fails on a full disk, if at all. */
	if (!ret && fsync(root->fd) && errno != ENOSPC && errno != EDQUOT)
		ret = -errno;
	if (!ret)
		ret = uploads_reclaim(root);
	if (ret)
		return err_set(err, ret, "cannot clean up " PRIVATE_AREA ": %s", strerror(-ret));
	return 0;
}

static int probe_features(struct temp_file *temp, struct err *err)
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

static int probe_filesystem(struct served_root *root, struct err *err)
{
	struct temp_file temp;
	int ret = temp_create_file(root, &temp);

	if (!ret)
		ret = probe_features(&temp, err);
	else if (ret == -ENOSPC || ret == -EDQUOT)
		ret = 0; /* a full disk must still be served, so that it can be emptied */
	else
		err_format(err, "cannot create a file in " PRIVATE_AREA ": %s", strerror(-ret));
	temp_discard(&temp);
	return ret;
}

static void dir_close(struct backend *be)
{
	struct served_root *root = root_of(be);

	fd_close(&root->uploads);
	fd_close(&root->temps);
	fd_close(&root->private_area);
	fd_close(&root->fd);
	pthread_mutex_destroy(&root->names);
	free(root);
}

/* A full disk passes, since it can still be read and emptied. */
static int dir_check(struct backend *be, struct err *err)
{
	int root = root_of(be)->fd;

	if (faccessat(root, ".", R_OK | X_OK, 0))
		return err_sys(err, "cannot read the root");
	if (faccessat(root, PRIVATE_AREA "/" FORMAT "/tmp", W_OK | X_OK, 0))
		return err_sys(err, "cannot write in the root");
	return 0;
}

static const struct backend_ops dir_ops = {
	.close = dir_close,
	.check = dir_check,
	.list_buckets = dir_list_buckets,
	.head_bucket = dir_head_bucket,
	.create_bucket = dir_create_bucket,
	.delete_bucket = dir_delete_bucket,
	.list_objects = dir_list_objects,
	.get = dir_get_object,
	.read = dir_read,
	.verify = dir_verify,
	.end_read = dir_end_read,
	.put = dir_put_object,
	.write = dir_write,
	.commit = dir_commit_put,
	.end_write = dir_end_write,
	.copy = dir_copy,
	.remove = dir_delete_object,
	.create_upload = dir_create_upload,
	.complete_upload = dir_complete_upload,
	.abort_upload = dir_abort_upload,
	.list_uploads = dir_list_uploads,
	.list_parts = dir_list_parts,
};

static const char *advice_for(int errnum)
{
	switch (errnum) {
	case -ENOENT:
	case -ENOTDIR:
		return "; name a directory that exists";
	case -EACCES:
	case -EROFS:
		return "; the gateway's user must be able to write there";
	case -EBUSY:
		return "; stop that one, or choose another directory";
	case -EOPNOTSUPP:
		return "; choose a directory on another filesystem, such as ext4";
	default:
		return "";
	}
}

int dir_backend_open(const char *path, struct backend **out, struct err *err)
{
	struct served_root *root = malloc(sizeof(*root));
	struct err why;
	int ret;

	if (!root)
		return err_nomem(err);
	*root = (struct served_root){
		.backend.ops = &dir_ops, .private_area = -1, .temps = -1, .uploads = -1
	};
	pthread_mutex_init(&root->names, NULL);
	root->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ret = root->fd < 0 ? err_sys(&why, "cannot open it") : open_private_area(root, &why);
	if (!ret)
		ret = reclaim(root, &why);
	if (!ret)
		ret = probe_filesystem(root, &why);
	if (ret) {
		dir_close(&root->backend);
		return err_set(err, ret, "root %s: %s%s", path, why.msg, advice_for(ret));
	}
	*out = &root->backend;
	return 0;
}
