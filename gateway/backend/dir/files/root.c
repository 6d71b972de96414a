#include "backend/dir/files/root.h"

#include <dirent.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/file_ops.h"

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
	if (type != DT_DIR || name[0] != 'v' || strcmp(name, FORMAT_VERSION) == 0)
		return 0;
	return err_set(err, -EPROTO,
		       PRIVATE_AREA " has format %s; this version knows only " FORMAT_VERSION,
		       name);
}

int root_open_private_area(struct served_root *root, struct err *err)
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
		ret = ensure_dir(root->private_area, FORMAT_VERSION, &current, err);
	if (!ret)
		ret = ensure_dir(current, "tmp", &root->temps, err);
	if (!ret)
		ret = ensure_dir(current, "uploads", &root->uploads, err);
	return ret;
}

int root_sync_change(int dir, struct s3_error *error)
{
	if (!fsync(dir))
		return 0;
	return s3_error_set(error, S3_ERR_INTERNAL,
			    "the change was made, but may not be on disk: %s", strerror(errno));
}

int no_such_bucket(const char *bucket, struct s3_error *error)
{
	return s3_error_set(error, S3_ERR_NO_SUCH_BUCKET, "there is no bucket %s", bucket);
}

int bucket_open(struct served_root *root, const char *bucket, struct s3_error *error)
{
	int fd = fs_open_dir(root->fd, bucket);

	if (fs_absent(fd))
		return no_such_bucket(bucket, error);
	return fd < 0 ? s3_error_from_errno(error, fd, "cannot open the bucket") : fd;
}
