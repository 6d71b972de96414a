/*
 * nthtree.h: a tree of files as text, to put in the bucket and to compare a mount with.
 *
 * Each entry is "PATH MODE [CONTENTS] [XATTR=VALUE]...;". A directory's path ends in a slash, and
 * one of mode 755 has no marker. A symbolic link has the mode 777.
 */
#pragma once

#include "nth.h"

#include "ns/ns.h"

struct tree {
	char text[512];
};

void add(struct tree *tree, const char *fmt, ...) PRINTF_LIKE(2, 3);
void plant(const char *text);

/* Keep the lookup in @entry, as the kernel would, unless @result is an error. Return: @result. */
int hold(int result, const struct ns_entry *entry);
void forget_from(struct ns *mount, size_t first); /* 0 for all that are held */

/* Add "NAME;" for each entry. After an error it asks once more from the same position. */
int list(struct ns *mount, struct inode *dir, struct tree *names);

/* Add one entry and all below it; or all that is in a directory. Their lookups are held. */
int describe(struct ns *mount, struct inode *dir, const char *dir_path, const char *name,
	     struct tree *tree);
int describe_dir(struct ns *mount, struct inode *dir, const char *path, struct tree *tree);
struct tree tree_on(struct ns *mount);

/*
 * Whether each entry of @tree is in one of the others, which may be NULL. A directory without a
 * marker comes and goes with its entries, so after a fault it does not count.
 */
bool lies_within(const char *tree, const char *one, const char *other, const char *third);
bool includes(const char *tree, const char *part);
void expect_tree(const char *found, const char *expected);
