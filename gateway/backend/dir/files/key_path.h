/*
 * path.h: keys as paths below a bucket.
 *
 * A key is a directory part, up to and including its last slash, and a leaf. The leaf of a
 * directory marker is empty. Paths are walked a name at a time and through no symbolic link,
 * which is what keeps every key inside the root.
 */
#pragma once

#include "backend/dir/files/root.h"

const char *path_leaf(const char *key);

/* Why no file can have this key, or NULL if one can. */
const char *path_invalid_reason(const char *key);

/* Return: the directory part of @key, opened, or a negative errno for fs_absent() to judge. */
int path_open(int bucket, const char *key);

/* The rest need the lock on names. */

/*
 * Call before making or emptying the directories of @name. If we are killed before they are used or
 * pruned, path_replay_intent() prunes them at the next start.
 */
void path_log_intent(struct served_root *root, const struct object_name *name);
void path_replay_intent(struct served_root *root);

/* As path_open(), durably making what is missing. -ENOTDIR if something else is in the way. */
int path_make(struct served_root *root, int bucket, const char *key);

/*
 * Remove those directories of @key that are there, from the deepest up, while they are implied and
 * empty. If any goes, the descriptor *@dir_to_sync gives way to the directory that now has to be
 * synced.
 */
void path_prune(int bucket, const char *key, int *dir_to_sync);

/* Remove @name if only implied directories are below it. Return: 0, -ENOTEMPTY or another errno. */
int path_remove_empty_tree(int dir, const char *name);

/* Let a file take @name. -EEXIST if that would displace a marker, keys, a link or the like. */
int path_make_room_for_file(int dir, const char *name);
