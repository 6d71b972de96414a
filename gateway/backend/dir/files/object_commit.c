#include "backend/dir/files/object_commit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "backend/dir/files/key_path.h"
#include "base/thread.h"

/* A change of one key. Its descriptors outlive the lock, to be synced and closed without it. */
struct key_change {
	struct served_root *root;
	const struct object_name *name;
	const struct conditional_headers *conditions;
	int bucket;
	int old;	 /* keeps the blocks of what is replaced from being freed under the lock */
	int dir_to_sync; /* the directory to sync */
};

/* Return: a descriptor, or a negative errno. Without @headers, a file's record may be damaged. */
static int object_find(int bucket, const char *key, struct stat *st, struct object_info *info,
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
	ret = headers ? record_load_file(fd, st, info, headers)
		      : record_load_file_lenient(fd, st, info);
	return ret ?: fd_take(&fd);
}

static int object_read_error(int errnum, struct s3_error *error)
{
	if (fs_absent(errnum))
		return s3_error_set(error, S3_ERR_NO_SUCH_KEY, "there is no such key");
	if (errnum == -EBADMSG)
		return s3_error_set(error, S3_ERR_INTERNAL,
				    "the attribute " RECORD_XATTR
				    " is damaged or of another version");
	return s3_error_from_errno(error, errnum, "cannot open the object");
}

int object_open(int bucket, const char *key, struct stat *st, struct object_info *info,
		struct fields *headers, struct s3_error *error)
{
	int fd = object_find(bucket, key, st, info, headers);

	return fd < 0 ? object_read_error(fd, error) : fd;
}

static struct key_change change_of(struct served_root *root, const struct object_name *name,
				   const struct conditional_headers *conditions)
{
	return (struct key_change){ root,	  name,	     conditions,
				    .bucket = -1, .old = -1, .dir_to_sync = -1 };
}

static int change_check(struct key_change *change, struct s3_error *error)
{
	struct object_info current;
	struct stat st;

	change->bucket = bucket_open(change->root, change->name->bucket, error);
	if (change->bucket < 0)
		return change->bucket;
	change->old = object_find(change->bucket, change->name->key, &st, &current, NULL);
	if (change->old < 0 && !fs_absent(change->old))
		return object_read_error(change->old, error);
	return preconditions_check_write(change->conditions, change->old < 0 ? NULL : &current,
					 error);
}

/* Return: @ret, or the failure to make the change durable. */
static int change_end(struct key_change *change, int ret, struct s3_error *error)
{
	if (!ret && change->dir_to_sync >= 0)
		ret = root_sync_change(change->dir_to_sync, error);
	fd_close(&change->dir_to_sync);
	fd_close(&change->old);
	fd_close(&change->bucket);
	return ret;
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

int object_precheck(struct served_root *root, const struct object_name *name,
		    const struct fields *headers, const struct conditional_headers *conditions,
		    struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	const char *reason = path_invalid_reason(name->key);

	if (reason)
		return s3_error_set(error, S3_ERR_INVALID_ARGUMENT, "the key cannot be a path: %s",
				    reason);
	if (!record_fits(headers))
		return s3_error_set(error, S3_ERR_METADATA_TOO_LARGE,
				    "the headers to store are too long for an extended attribute");
	return change_end(&change, change_check(&change, error), error);
}

static int put_marker(int dir, const struct new_object *object, struct object_info *out)
{
	return record_set_marker(dir, &object->content) ?: record_load_marker(dir, out, NULL);
}

static int put_file(const struct key_change *change, const struct new_object *object,
		    struct object_info *out)
{
	const char *leaf = path_leaf(change->name->key);
	/* Our lock does not hold back somebody who puts a file there by hand. */
	unsigned flags = change->old < 0 ? RENAME_NOREPLACE : 0;
	int ret = path_make_room_for_file(change->dir_to_sync, leaf)
			  ?: temp_move(object->file, change->dir_to_sync, leaf, flags);
	struct stat st;

	if (ret)
		return ret;
	if (fstat(object->file->fd, &st)) /* only now, since the move changed the ETag */
		return -errno;
	return record_load_file(object->file->fd, &st, out, NULL);
}

static int apply_put(struct key_change *change, const struct new_object *object,
		     struct object_info *out, struct s3_error *error)
{
	int dir = path_open(change->bucket, change->name->key);
	int ret;

	if (dir == -ENOENT) {
		path_log_intent(change->root, change->name);
		dir = path_make(change->root, change->bucket, change->name->key);
	}
	ret = change->dir_to_sync = dir;
	if (dir >= 0 && object->file)
		ret = put_file(change, object, out);
	else if (dir >= 0)
		ret = put_marker(dir, object, out);
	if (!ret)
		return 0;
	path_prune(change->bucket, change->name->key, &change->dir_to_sync);
	switch (-ret) {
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
		return s3_error_from_errno(error, ret, "cannot store the object");
	}
}

/* Return: 0, -EPERM if that cannot be done here, or the errno of a full disk or quota. */
static int try_chown(int fd, uid_t owner, gid_t group)
{
	if (!fchown(fd, owner, group))
		return 0;
	return errno == ENOSPC || errno == EDQUOT ? -errno : -EPERM;
}

/* Return: whether @to has the ACL of @from, or that has none. */
static bool copy_acl(int from, int to)
{
	static const char name[] = "system.posix_acl_access";
	char acl[4 * KIB];
	ssize_t len = fgetxattr(from, name, acl, sizeof(acl));

	if (len < 0)
		return errno == ENODATA || errno == EOPNOTSUPP;
	return fsetxattr(to, name, acl, len, 0) == 0;
}

/* A private file stays private. An ordinary user's gateway cannot give files away, and need not. */
static int inherit_access(struct served_root *root, const struct object_name *name, int fd)
{
	SCOPED_FD bucket = fs_open_dir(root->fd, name->bucket);
	struct object_info info;
	struct stat st = { 0 };
	SCOPED_FD old = bucket < 0 ? -ENOENT : object_find(bucket, name->key, &st, &info, NULL);
	int ret;

	if (old < 0)
		return 0; /* if that is an error, the check under the lock meets it too */
	ret = try_chown(fd, st.st_uid, st.st_gid);
	if (ret == -EPERM)
		ret = try_chown(fd, -1, st.st_gid);
	if (ret == -EPERM)
		st.st_mode &= ~S_IRWXG; /* they were meant for another group */
	else if (ret)
		return ret;
	if (!copy_acl(old, fd)) /* the mode alone would let in those whom the ACL kept out */
		st.st_mode &= S_IRWXU;
	return fchmod(fd, st.st_mode & ACCESSPERMS) ? -errno : 0;
}

int object_commit(struct served_root *root, const struct object_name *name,
		  const struct conditional_headers *conditions, const struct new_object *object,
		  struct object_info *out, struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	int ret;

	if (object->file) {
		ret = record_stamp_file(object->file->fd, &object->content)
			      ?: inherit_access(root, name, object->file->fd);
		if (ret)
			return s3_error_from_errno(error, ret, "cannot store the metadata");
		if (fsync(object->file->fd))
			return s3_error_sys(error, "cannot sync the object");
	}
	pthread_mutex_lock(&root->names);
	ret = change_check(&change, error) ?: apply_put(&change, object, out, error);
	pthread_mutex_unlock(&root->names);
	return change_end(&change, ret, error);
}

static int delete_file(struct key_change *change)
{
	int dir = change->dir_to_sync = path_open(change->bucket, change->name->key);

	if (dir < 0)
		return dir;
	return unlinkat(dir, path_leaf(change->name->key), 0) ? -errno : 0;
}

/* An empty one is removed as it is, since a full disk may have no room for another record. */
static int delete_marker(struct key_change *change)
{
	char path[KEY_MAX + 1];

	snprintf(path, sizeof(path), "%.*s", (int)strlen(change->name->key) - 1, change->name->key);
	change->dir_to_sync = path_open(change->bucket, path);
	if (change->dir_to_sync >= 0 &&
	    !unlinkat(change->dir_to_sync, path_leaf(path), AT_REMOVEDIR))
		return 0;
	fd_close(&change->dir_to_sync);
	change->dir_to_sync = fd_take(&change->old);
	return record_set_implied(change->dir_to_sync);
}

static int apply_delete(struct key_change *change, struct s3_error *error)
{
	int ret;

	path_log_intent(change->root, change->name);
	ret = *path_leaf(change->name->key) ? delete_file(change) : delete_marker(change);
	if (ret && !fs_absent(ret))
		return s3_error_from_errno(error, ret, "cannot remove the object");
	path_prune(change->bucket, change->name->key, &change->dir_to_sync);
	return 0;
}

int dir_delete_object(struct backend *be, const struct object_name *name,
		      const struct conditional_headers *conditions, struct s3_error *error)
{
	struct key_change change = change_of(root_of(be), name, conditions);
	int ret;

	pthread_mutex_lock(&change.root->names);
	ret = change_check(&change, error);
	if (!ret && change.old >= 0)
		ret = apply_delete(&change, error);
	pthread_mutex_unlock(&change.root->names);
	return change_end(&change, ret, error);
}
