#include "backend/dir/files/key_path.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/temp_file.h"
#include "backend/dir/files/xattr_record.h"

const char *path_leaf(const char *key)
{
	const char *slash = strrchr(key, '/');

	return slash ? slash + 1 : key;
}

static const char *name_invalid_reason(const char *name, size_t len)
{
	if (!len)
		return "it has an empty name before a slash";
	if (len <= 2 && strspn(name, ".") >= len)
		return "it has . or .. as a name";
	return len > NAME_MAX ? "it has a name of more than 255 bytes" : NULL;
}

const char *path_invalid_reason(const char *key)
{
	const char *reason = NULL;

	while (*key && !reason) {
		size_t len = strcspn(key, "/");

		reason = name_invalid_reason(key, len);
		key += len + (key[len] == '/');
	}
	return reason;
}

int path_check_key(const char *key, struct s3_error *error)
{
	const char *reason = path_invalid_reason(key);

	return reason ? s3_error_set(error, S3_ERR_INVALID_ARGUMENT, "the key cannot be a path: %s",
				     reason)
		      : 0;
}

/*
 * Create an implied directory: one that exists only to hold the keys below it. A directory without
 * the xattr record that says so would count as a directory marker (an empty object). So it is
 * created under a temporary name and renamed into place only once it has that record, which is safe
 * even against a crash.
 */
static int make_implied(struct served_root *root, int parent, const char *name)
{
	struct temp_entry temp;
	int ret = temp_create_dir(root, &temp);

	if (!ret)
		ret = record_set_implied(temp.fd);
	if (!ret)
		ret = fsync(temp.fd) ? -errno : temp_move(&temp, parent, name, RENAME_NOREPLACE);
	if (!ret && fsync(parent))
		ret = -errno;
	temp_discard(&temp);
	return ret && ret != -EEXIST ? ret : fs_open_dir(parent, name);
}

/*
 * Open the directory whose path is the part of @key before @end. If @create_in is not NULL, it is
 * the served root, and any directories that are missing on the way are created.
 */
static int descend(struct served_root *create_in, int bucket, const char *key, const char *end)
{
	int dir = fs_open_dir(bucket, ".");

	while (dir >= 0 && key < end) {
		size_t len = strcspn(key, "/");
		SCOPED_FD parent = dir;
		char name[NAME_MAX + 1];

		if (name_invalid_reason(key, len))
			return -ENOENT;
		*(char *)mempcpy(name, key, len) = '\0';
		dir = fs_open_dir(parent, name);
		if (dir == -ENOENT && create_in)
			dir = make_implied(create_in, parent, name);
		key += len + 1;
	}
	return dir;
}

int path_open(int bucket, const char *key)
{
	return descend(NULL, bucket, key, path_leaf(key));
}

int path_make(struct served_root *root, int bucket, const char *key)
{
	return descend(root, bucket, key, path_leaf(key));
}

/*
 * Return: 0 if @name is an implied directory, -EEXIST if it is any other directory, -ENOENT if it
 * does not exist, or another negative errno.
 */
static int check_implied(int parent, const char *name)
{
	SCOPED_FD dir = fs_open_dir(parent, name);
	struct object_info info;

	if (dir < 0)
		return dir;
	return record_load_marker(dir, &info, NULL) == -ENOENT ? 0 : -EEXIST;
}

/* Failures are ignored, since listings skip empty implied directories anyway. */
void path_prune(int bucket, const char *key, int *dir_to_sync)
{
	char path[KEY_MAX + 1];

	snprintf(path, sizeof(path), "%s", key);
	for (char *slash = strrchr(path, '/'); slash; slash = strrchr(path, '/')) {
		SCOPED_FD parent = -1;
		int ret;

		*slash = '\0';
		parent = path_open(bucket, path);
		ret = parent < 0 ? parent : check_implied(parent, path_leaf(path));
		if (ret == -ENOENT)
			continue;
		if (ret || unlinkat(parent, path_leaf(path), AT_REMOVEDIR))
			return;
		fd_close(dir_to_sync);
		*dir_to_sync = fd_take(&parent);
	}
}

/*
 * Only the latest name is kept. That is enough, because names_lock allows only one change at a
 * time. A failure to record it, as on a full disk, is ignored: at worst a crash leaves an empty
 * directory.
 */
void path_log_intent(struct served_root *root, const struct object_name *name)
{
	if (strchr(name->key, '/'))
		record_set_name(root->temps, name, NULL);
}

void path_log_move(struct served_root *root, const struct object_name *name, const char *source)
{
	if (strchr(name->key, '/') || strchr(source, '/'))
		record_set_name(root->temps, name, source);
}

static int remove_if_implied(void *ctx, int dir, const char *name, unsigned type)
	REQUIRES(dir_names_lock)
{
	return type == DT_DIR && !check_implied(dir, name) ? path_remove_empty_tree(dir, name)
							   : -ENOTEMPTY;
}

int path_clear_implied(int dir)
{
	return fs_scan(dir, remove_if_implied, NULL);
}

int path_remove_empty_tree(int dir, const char *name)
{
	SCOPED_FD child = fs_open_dir(dir, name);
	int ret = child < 0 ? child : path_clear_implied(child);

	if (!ret && unlinkat(dir, name, AT_REMOVEDIR))
		ret = -errno;
	return ret;
}

int path_make_room_for_file(int dir, const char *name)
{
	struct stat st;
	int ret;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : -errno;
	if (S_ISREG(st.st_mode))
		return 0;
	ret = remove_if_implied(NULL, dir, name, IFTODT(st.st_mode));
	return ret == -ENOTEMPTY ? -EEXIST : ret;
}
