#include "backend/dir/files/object_commit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_lookup.h"
#include "backend/dir/files/permissions.h"
#include "backend/dir/files/same_bytes.h"
#include "transport/store.h"

#define UNSYNCED_MAX 32 /* each takes a descriptor */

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
	struct stat old_st; /* if @old is a file */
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

	change->bucket = bucket_open(change->root, change->name->bucket, error);
	if (change->bucket < 0)
		return change->bucket;
	change->old =
		object_find(change->bucket, change->name->key, &change->old_st, &current, NULL);
	if (change->old < 0 && !fs_absent(change->old))
		return object_read_error(change->old, error);
	return preconditions_check_write(change->conditions, change->old < 0 ? NULL : &current,
					 error);
}

static void change_close(struct key_change *change)
{
	fd_close(&change->dir_to_sync);
	fd_close(&change->old);
	fd_close(&change->bucket);
}

/*
 * Sync the change unless @ret is an error, and close its descriptors.
 * Return: @ret, or the error of the sync.
 */
static int change_end(struct key_change *change, int ret, struct s3_error *error)
{
	if (!ret && change->dir_to_sync >= 0)
		ret = root_sync_change(change->dir_to_sync, error);
	change_close(change);
	return ret;
}

int object_precheck(struct served_root *root, const struct object_name *name,
		    const struct fields *headers, const struct conditional_headers *conditions,
		    struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	int ret = path_check_key(name->key, error);

	if (ret)
		return ret;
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
	return object_write_error(ret, error);
}

/*
 * Of several clients that race with the same If-Match, just one must win, so such a write always
 * gives a new ETag. A mount sends that condition with every commit, and needs no such rule.
 * A copy has its source's ETag, except that a mount's may be a rename over the same bytes.
 */
static bool may_keep_etag(const struct conditional_headers *conditions,
			  const struct record_content *content)
{
	return (content->headers && fields_get(content->headers, STORE_WRITE_ID)) ||
	       (!content->etag && !conditions->match);
}

/* A record that has no room for the inherited ETag does without it. */
static int stamp_file(struct served_root *root, const struct object_name *name,
		      const struct conditional_headers *conditions, const struct new_object *object)
{
	struct record_content content = object->content;
	struct object_info old;
	int fd = object->file->fd;

	if (may_keep_etag(conditions, &content) &&
	    object_has_same_bytes(root, name, fd, content.checksum, &old)) {
		content.etag = old.etag;
		if (!record_stamp_file(fd, &content))
			return 0;
	}
	return record_stamp_file(fd, &object->content);
}

int object_commit(struct served_root *root, const struct object_name *name,
		  const struct conditional_headers *conditions, const struct new_object *object,
		  struct object_info *out, struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	int ret;

	if (object->file) {
		ret = stamp_file(root, name, conditions, object)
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

int object_replace_record(struct served_root *root, const struct object_name *name,
			  const struct conditional_headers *conditions,
			  const struct record_content *content, struct object_info *out,
			  struct s3_error *error)
{
	struct key_change change = change_of(root, name, conditions);
	int ret, failure = 0;

	LOCK(&root->names_lock);
	ret = change_check(&change, error);
	if (!ret)
		failure = record_restamp_file(change.old, &change.old_st, content)
				  ?: record_load_file(change.old, &change.old_st, out, NULL);
	UNLOCK(&root->names_lock);
	if (record_is_out_of_reach(failure))
		ret = -EOPNOTSUPP;
	else if (failure)
		ret = s3_error_from_errno(error, failure, "cannot store the metadata");
	return change_end(&change, ret ?: root_sync_change(change.old, error), error);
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

/* The directories that a run of deletions has changed, and that have yet to be synced. */
struct unsynced_dirs {
	struct {
		int fd;
		dev_t device;
		ino_t inode;
	} dirs[UNSYNCED_MAX];
	size_t count;
};

/* Take over *@fd, unless its directory is already there. */
static void add_unsynced(struct unsynced_dirs *set, int *fd)
{
	struct stat st = { 0 };
	bool known = !fstat(*fd, &st);

	for (size_t i = 0; i < set->count && known; i++)
		if (set->dirs[i].inode == st.st_ino && set->dirs[i].device == st.st_dev)
			return;
	set->dirs[set->count].fd = fd_take(fd);
	set->dirs[set->count].device = st.st_dev;
	set->dirs[set->count++].inode = st.st_ino;
}

static void delete_unsynced(struct served_root *root, struct delete_request *deletion,
			    struct unsynced_dirs *unsynced)
{
	struct key_change change = change_of(root, &deletion->name, &deletion->conditions);

	LOCK(&root->names_lock);
	deletion->result = change_check(&change, &deletion->error);
	if (!deletion->result && change.old >= 0)
		deletion->result = apply_delete(&change, &deletion->error);
	UNLOCK(&root->names_lock);
	if (!deletion->result && change.dir_to_sync >= 0)
		add_unsynced(unsynced, &change.dir_to_sync);
	change_close(&change);
}

/* If a sync fails, none of the @count deletions that were waiting for one counts as durable. */
static void sync_deletions(struct unsynced_dirs *unsynced, struct delete_request *deletions,
			   size_t count)
{
	struct s3_error error;
	int ret = 0;

	for (size_t i = 0; i < unsynced->count; i++) {
		ret = root_sync_change(unsynced->dirs[i].fd, &error) ?: ret;
		close(unsynced->dirs[i].fd);
	}
	unsynced->count = 0;
	for (size_t i = 0; i < count && ret; i++) {
		if (!deletions[i].result) {
			deletions[i].result = ret;
			deletions[i].error = error;
		}
	}
}

/* A sync takes far longer than a deletion, so each directory is synced once for many of them. */
void dir_delete_objects(struct storage *storage, struct delete_request *deletions, size_t count)
{
	struct unsynced_dirs unsynced = { .count = 0 };

	for (size_t first = 0, end = 0; end < count; first = end) {
		while (end < count && unsynced.count < UNSYNCED_MAX)
			delete_unsynced(root_of(storage), &deletions[end++], &unsynced);
		sync_deletions(&unsynced, deletions + first, end - first);
	}
}
