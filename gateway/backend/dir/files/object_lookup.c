#include "backend/dir/files/object_lookup.h"

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/xattr_record.h"

int object_find(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers)
{
	SCOPED_FD dir = path_invalid_reason(key) ? -ENOENT : path_open(bucket, key);
	const char *leaf = path_leaf(key);
	SCOPED_FD fd = -1;
	int ret;

	if (dir < 0)
		return dir;
	if (!*leaf)
		return record_load_marker(dir, info, headers) ?: fd_take(&dir);
	fd = fs_open_file(dir, leaf, st);
	if (fd < 0)
		return fd;
	ret = headers ? record_load_named_file(fd, leaf, st, info, headers)
		      : record_load_file_lenient(fd, st, info);
	return ret ?: fd_take(&fd);
}

int object_read_error(int errnum, struct s3_error *error)
{
	if (fs_absent(errnum))
		return s3_error_set(error, S3_ERR_NO_SUCH_KEY, "there is no such key");
	if (errnum == -EBADMSG)
		return s3_error_set(error, S3_ERR_INTERNAL,
				    "the attribute " RECORD_XATTR
				    " is damaged or of another version");
	return s3_error_from_errno(error, errnum, "cannot open the object");
}

int object_write_error(int errnum, struct s3_error *error)
{
	switch (-errnum) {
	case ENOTDIR:
		return s3_error_set(error, S3_ERR_KEY_CONFLICT,
				    "the key needs a directory where there is a file or a link");
	case EEXIST:
		return s3_error_set(error, S3_ERR_KEY_CONFLICT,
				    "a directory, a link or a special file has the key's name");
	case EXDEV:
		return s3_error_set(error, S3_ERR_ACCESS_DENIED,
				    "the key is on another filesystem than the gateway's root");
	default:
		return s3_error_from_errno(error, errnum, "cannot store the object");
	}
}

int object_open(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers, struct s3_error *error)
{
	int fd = object_find(bucket, key, st, info, headers);

	return fd < 0 ? object_read_error(fd, error) : fd;
}

bool object_sync_if_completed(int bucket, const char *key, const char *id)
{
	struct object_info info;
	struct stat st;
	SCOPED_FD fd = object_find(bucket, key, &st, &info, NULL);
	SCOPED_FD dir = fd >= 0 && record_is_from_upload(fd, id) ? path_open(bucket, key) : -ENOENT;

	return dir >= 0 && !fsync(dir);
}

int object_find_completed(struct served_root *root, const struct object_name *name, const char *id,
			  const char *parts, struct object_info *out)
{
	SCOPED_FD bucket = fs_open_dir(root->fd, name->bucket);
	struct stat st = { 0 };
	SCOPED_FD fd = bucket < 0 ? bucket : object_find(bucket, name->key, &st, out, NULL);

	return fd >= 0 && record_is_from_parts(fd, &st, id, parts) ? path_open(bucket, name->key)
								   : -ENOENT;
}
