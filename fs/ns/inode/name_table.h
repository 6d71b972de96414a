/*
 * name_table.h: a hash table that finds an attached inode by its parent and its name.
 *
 * Adding an inode cannot fail, because a rename must record its outcome after the store has been
 * changed. uthash cannot promise that. Here the chains run through the inodes themselves, and a
 * table that has no memory to grow just gets longer chains.
 *
 * Threading: the caller serialises all calls.
 */
#pragma once

#include "inode.h"

struct name_table {
	struct inode **buckets;
	unsigned bits; /* there are 2^bits buckets */
	size_t count;
};

int name_table_init(struct name_table *table);	/* 0 or -ENOMEM */
void name_table_fini(struct name_table *table); /* a zeroed table is allowed */

/* The inode's parent and name must not change while it is in the table. */
void name_table_add(struct name_table *table, struct inode *inode);
void name_table_remove(struct name_table *table, struct inode *inode);

struct inode *name_table_find(const struct name_table *table, const struct inode *dir,
			      const char *name);
