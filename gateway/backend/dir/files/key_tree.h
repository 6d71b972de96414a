/* key_tree.h: questions about the keys that lie below a directory. Nothing here takes a lock. */
#pragma once

#include <stddef.h>

/*
 * Return: the length of the key of the directory entry @name, or 0 if the entry cannot be an object
 * or contain one. @base is the length of its directory's key, and @type is its DT_ type.
 */
size_t key_length(size_t base, const char *name, unsigned type);

/*
 * Return: 1 if the directory @name, whose key has @key_len bytes, is itself an object (a directory
 * marker) or has an object somewhere below it; 0 if not; or a negative errno.
 */
int holds_object(int parent, const char *name, size_t key_len);

/* The same for the open directory @dir, but its own marker does not count. */
int holds_keys_below(int dir, size_t key_len);

/*
 * Check that all the keys below @dir would still fit if its own key grew from @key_len bytes by
 * @growth. Return: 0, -ENAMETOOLONG or another negative errno.
 */
int check_key_growth(int dir, size_t key_len, size_t growth);
