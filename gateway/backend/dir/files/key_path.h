/*
 * key_path.h: mapping keys to paths below a bucket, and creating and pruning their directories.
 *
 * A key consists of a directory part, up to and including its last slash, and a leaf. A key with an
 * empty leaf is a directory marker. A directory that exists only because there are keys below it
 * is called implied, and goes away with the last of them.
 *
 * Paths are resolved one component at a time and never through a symbolic link, so no key can
 * reach outside the root.
 */
#pragma once

#include "backend/dir/files/root.h"

const char *path_leaf(const char *key);

/* Return: the reason why @key cannot be a path, for an error message, or NULL if it can. */
const char *path_invalid_reason(const char *key);

/* The same for a key that is to be written. Return: 0, or a negative errno with @error set. */
int path_check_key(const char *key, struct s3_error *error);

/*
 * Open the directory part of @key.
 * Return: a descriptor, or a negative errno, for which fs_absent() is true if it does not exist.
 */
int path_open(int bucket, const char *key);

/*
 * Record @name on disk. Call this before creating the directories on its path, or deleting an
 * object from them. If the gateway is killed while those directories are empty, crash recovery
 * finds the name and removes them.
 */
void path_log_intent(struct served_root *root, const struct object_name *name)
	REQUIRES(dir_names_lock);

/* The same for a rename of the key @source to @name. */
void path_log_move(struct served_root *root, const struct object_name *name, const char *source)
	REQUIRES(dir_names_lock);

/*
 * Like path_open(), but create and sync any directories that are missing.
 * Return: -ENOTDIR if a file or a link is in the way.
 */
int path_make(struct served_root *root, int bucket, const char *key) REQUIRES(dir_names_lock);

/*
 * Remove the directories on @key's path that are empty and implied (not directory markers), from
 * the deepest one upwards. If any is removed, *@dir_to_sync is closed and replaced by a descriptor
 * of the parent of the last one removed.
 */
void path_prune(int bucket, const char *key, int *dir_to_sync) REQUIRES(dir_names_lock);

/*
 * Remove the directory @name, provided that there are only implied directories below it.
 * Return: 0, -ENOTEMPTY or another negative errno.
 */
int path_remove_empty_tree(int dir, const char *name) REQUIRES(dir_names_lock);

/* The same, but remove only what is in @dir. */
int path_clear_implied(int dir) REQUIRES(dir_names_lock);

/*
 * Make sure that a file can be renamed to @name, by removing any empty implied directories there.
 * Return: -EEXIST if @name is a marker, a directory with keys in it, a link or a special file.
 */
int path_make_room_for_file(int dir, const char *name) REQUIRES(dir_names_lock);
