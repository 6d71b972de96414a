#include "backend/dir/files/object_commit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_lookup.h"
#include "backend/dir/files/permissions.h"

/*
 * A PUT or DELETE of one key. Its descriptors stay open after names_lock is released, so that the
 * slow fsync and close happen outside the lock.
 */
struct key_change {
	struct served_root *root;
	const struct object_name *name;
	const struct conditional_headers *conditions;
	int bucket;

	/*
	 * A descriptor of the object that is being replaced or deleted, or a negative errno.
	 * Freeing a file's blocks is slow. Keeping the file open defers that from the rename or
	 * unlink, which holds names_lock, to the close, which does not.
	 */
	int old;
	int dir_to_sync;
};

static struct key_change change_of(struct served_root *root, const struct object_name *name,
				   const struct conditional_headers *conditions)
{
	return (struct key_change){ root,	  name,	     conditions,
				    .bucket = -1, .old = -1, .dir_to_sync = -1 };
}

/* Open the bucket and the current object, and check the preconditions against that object. */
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

/*
 * Sync the change unless @ret is an error, and close its descriptors.
 * Return: @ret, or the error of the sync.
 */
static int change_end(struct key_change *change, int ret, struct s3_error *error)
{
	if (!ret && change->dir_to_sync >= 0)
		ret = root_sync_change(change->dir_to_sync, error);
	fd_close(&change->dir_to_sync);
	fd_close(&change->old);
	fd_close(&change->bucket);
	return ret;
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
		    struct object_info *out) REQUIRES(dir_names_lock)
{
	const char *leaf = path_leaf(change->name->key);
	/*
	 * If the key did not exist, refuse to overwrite: names_lock does not stop another program
	 * from creating a file of this name since the check.
	 */
	unsigned flags = change->old < 0 ? RENAME_NOREPLACE : 0;
	int ret = path_make_room_for_file(change->dir_to_sync, leaf)
			  ?: temp_move(object->file, change->dir_to_sync, leaf, flags);
	struct stat st;

	if (ret)
		return ret;
	/* Stat the file only now: the rename changed its ctime, which is part of its ETag. */
	if (fstat(object->file->fd, &st))
		return -errno;
	return record_load_file(object->file->fd, &st, out, NULL);
}

/*
 * Put @object in place, creating any missing parent directories. After a failure, those directories
 * are removed again.
 */
static int apply_put(struct key_change *change, const struct new_object *object,
		     struct object_info *out, struct s3_error *error) REQUIRES(dir_names_lock)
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

int object_commit(struct served_root *root, const struct object_name *name,
		  const struct conditional_headers *conditions, const struct new_object *object,
		  struct object_info *out, struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	int ret;

	if (object->file) {
		ret = record_stamp_file(object->file->fd, &object->content)
			      ?: inherit_permissions(root, name, object->file->fd);
		if (ret)
			return s3_error_from_errno(error, ret, "cannot store the metadata");
		if (fsync(object->file->fd))
			return s3_error_sys(error, "cannot sync the object");
	}
	LOCK(&root->names_lock);
	ret = change_check(&change, error) ?: apply_put(&change, object, out, error);
	UNLOCK(&root->names_lock);
	return change_end(&change, ret, error);
}

static int delete_file(struct key_change *change)
{
	int dir = change->dir_to_sync = path_open(change->bucket, change->name->key);

	if (dir < 0)
		return dir;
	return unlinkat(dir, path_leaf(change->name->key), 0) ? -errno : 0;
}

/*
 * Delete a directory marker (the empty object "DIR/"). Its directory is removed if it is empty.
 * Otherwise it is marked as implied, which means that it exists only to hold the keys below it.
 * Removal is tried first, since a full disk may have no room to rewrite the directory's xattr.
 */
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

static int apply_delete(struct key_change *change, struct s3_error *error) REQUIRES(dir_names_lock)
{
	int ret;

	path_log_intent(change->root, change->name);
	ret = *path_leaf(change->name->key) ? delete_file(change) : delete_marker(change);
	if (ret && !fs_absent(ret))
		return s3_error_from_errno(error, ret, "cannot remove the object");
	path_prune(change->bucket, change->name->key, &change->dir_to_sync);
	return 0;
}

int dir_delete_object(struct storage *storage, const struct object_name *name,
		      const struct conditional_headers *conditions, struct s3_error *error)
{
	struct key_change change = change_of(root_of(storage), name, conditions);
	int ret;

	LOCK(&change.root->names_lock);
	ret = change_check(&change, error);
	if (!ret && change.old >= 0)
		ret = apply_delete(&change, error);
	UNLOCK(&change.root->names_lock);
	return change_end(&change, ret, error);
}
