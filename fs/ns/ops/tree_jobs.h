/*
 * tree_jobs.h: the objects that a directory's rename has to move, and their order. Only
 * rename_tree.c uses this.
 *
 * Ownership: the caller frees the jobs, their arrays and the spools, and releases the inodes.
 * Threading: the thread that renames, except that any thread may call tree_fail().
 * Blocking:  listing the objects and sorting them by age wait for the store.
 */
#pragma once

#include "cache/name_spool.h"
#include "cache/rename.h"
#include "ns/inode/key.h"
#include "ns/inode/ns_state.h"
#include "rename_order.h"

enum {
	TREE_BATCH = 1000
};

LOCK_CLASS(tree_rename_lock);

struct tree_rename {
	struct ns *ns;
	struct inode *dir;
	const struct ns_key *from, *to;
	atomic_int error; /* the first failure, or 0 */

	/*
	 * The jobs that are kept in memory: the @held_count files that have inodes, and then the
	 * newest of the other objects. There is room for two batches of those. Once the listing has
	 * ended, both kinds are sorted together.
	 */
	struct object_move **jobs;
	size_t count, held_count;
	struct ordered_file **order; /* of the same jobs, and with as much room */
	size_t first_to_wait;	     /* in @order; the files before it are copied beforehand */

	struct name_spool listed; /* the objects that have no inode, relative to the directory */
	struct name_spool copied; /* those of them that are not in @jobs; see note_copies() */

	struct tree_rename_lock lock;
	pthread_cond_t copy_ended;
};

struct object_move {
	struct tree_rename *tree;
	struct inode *inode; /* holds a reference; NULL if the object has no inode */
	struct move move;
	struct ordered_file file;
	bool knows_meta; /* so a HEAD would tell nothing more about @file */
	bool copied;	 /* the copy exists, so the original may be deleted */
	bool ended GUARDED_BY(tree_rename_lock); /* the copy has been tried */
	char keys[];				 /* the storage of @move.from and @move.to */
};

static inline struct object_move *job_of(struct ordered_file *file)
{
	return container_of(file, struct object_move, file);
}

/* Record @error, unless it is 0 or an error is already recorded. Return: the first error so far. */
int tree_fail(struct tree_rename *tree, int error);

/* Return: a job to be released with free(); or NULL, and the rename has failed. */
struct object_move *tree_job_create(struct tree_rename *tree, const char *name);

/* Make a job for each file that has an inode, and freeze that inode. Call this first. */
void tree_hold_inodes(struct tree_rename *tree);

/* Spool the objects that have no inode, and keep jobs for the newest of them. */
void tree_list(struct tree_rename *tree);

/* Sort all the jobs, the oldest first. @tree->order gets them too. */
void tree_sort_by_age(struct tree_rename *tree);

void tree_sort_by_name(struct object_move **jobs, size_t count);

/* @jobs must be sorted by name. Return: NULL if none has that name. */
struct object_move *tree_find_job(struct object_move **jobs, size_t count, const char *name);

/* Call @run with the address of each of @jobs. The calls start in order, and overlap. */
void tree_run_each(struct tree_rename *tree, void (*run)(void *item), struct object_move **jobs,
		   size_t count);
