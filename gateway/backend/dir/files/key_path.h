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
const char *path_objection(const char *key);

/* Return: the directory part of @key, opened, or a negative errno for fs_absent() to judge. */
int path_open(int bucket, const char *key);

/* The rest need the lock on names. */

/*
 * Call before making or emptying the directories of @name. If we are killed before they are used or
 * pruned, path_reclaim() prunes them at the next start.
 */
void path_note(struct root *root, const struct object_name *name);
void path_reclaim(struct root *root);

/* As path_open(), durably making what is missing. -ENOTDIR if something else is in the way. */
int path_make(struct root *root, int bucket, const char *key);

/*
 * Remove those directories of @key that are there, from the deepest up, while they are implied and
 * empty. If any goes, the descriptor *@touched gives way to the directory that now has to be
 * synced.
 */
void path_prune(int bucket, const char *key, int *touched);

/* Remove @name if only implied directories are below it. Return: 0, -ENOTEMPTY or another errno. */
int path_remove_hollow(int dir, const char *name);

/* Let a file take @name. -EEXIST if that would displace a marker, keys, a link or the like. */
int path_vacate(int dir, const char *name);
