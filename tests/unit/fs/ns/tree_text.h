/*
 * tree_text.h: a tree of files written as text, to fill the bucket from and to compare a mount
 * with.
 *
 * Each entry is "PATH MODE [CONTENTS] [XATTR=VALUE]...;". A directory's path ends in a slash, and a
 * directory of mode 755 has no marker. A symbolic link has the mode 777.
 */
#pragma once

#include "nth.h"

#include "ns/ns.h"

struct tree_text {
	char text[512];
};

/* Append to the text. */
void add(struct tree_text *tree, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Store the objects that @text describes in the bucket. */
void store_tree(const char *text);

/* Keep the lookup in @entry, as the kernel would, unless @result is an error. Return: @result. */
int hold(int result, const struct ns_entry *entry);

/* Forget the lookups that hold() has kept, except for the @first earliest ones. */
void forget_from(struct ns *mount, size_t first);

/* Append "NAME;" to @names for each entry. A read that fails is repeated once. */
int list(struct ns *mount, struct inode *dir, struct tree_text *names);

/*
 * Append to @tree the entry @name and all below it; or all that is in @dir. The lookups that this
 * takes are kept, as by hold().
 */
int describe(struct ns *mount, struct inode *dir, const char *dir_path, const char *name,
	     struct tree_text *tree);
int describe_dir(struct ns *mount, struct inode *dir, const char *path, struct tree_text *tree);

/* The whole tree that @mount shows. */
struct tree_text tree_on(struct ns *mount);

/*
 * Whether each entry of @tree is in one of the three other trees, which may be NULL. A directory
 * without a marker exists only while it has entries, so after a fault it is not compared.
 */
bool lies_within(const char *tree, const char *one, const char *other, const char *third);
bool includes(const char *tree, const char *part);
void expect_tree(const char *found, const char *expected);
