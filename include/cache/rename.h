/*
 * rename.h: renaming an object, by a server-side copy and then a delete, or by the store's own
 * rename where it has one.
 *
 * The steps are separate, so that a directory's rename can make all its copies before its first
 * delete. A copy is never undone, because another client that is making the same move may have
 * deleted the original. From a successful move_copy() until move_end(), the file cannot be changed.
 *
 * Threading: one thread at a time for each move, though not necessarily the same thread.
 * Blocking:  all but move_end() wait for the store.
 */
#pragma once

#include "cache/file.h"

enum move_method {
	MOVE_BY_COPY,
	/* move_copy() has the store rename the object if it can, and leaves nothing to delete. */
	MOVE_BY_RENAME,
	/* move_copy() only prepares @file for its new key, and move_tree() moves the object. */
	MOVE_WITH_TREE,
};

struct move {
	struct cache *cache;
	const char *from, *to;
	struct file *file; /* the file whose key is @from, or NULL */
	bool replace;	   /* overwrite an object at @to, instead of failing with -ESTALE */
	enum move_method method;

	/*
	 * The ETag that @to is thought to have, "" for no object, or NULL if unknown. If the copy
	 * request is repeated after a lost reply, this becomes its precondition, so that it cannot
	 * overwrite what another client has written meanwhile.
	 */
	const char *expected;

	/*
	 * Commit unsaved changes before the copy, so that an object at @to is not replaced by an
	 * outdated version.
	 */
	bool commit_first;

	/* If @old_type is set and is the object's content type, the copy gets @new_type. */
	const char *old_type, *new_type;

	/* Set by move_copy(). */
	bool copied;	  /* @to has been written */
	bool source_gone; /* the -ESTALE is because @from was deleted or replaced */
	struct move_original {
		char etag[STORE_ETAG_SIZE]; /* empty if there is nothing to delete */
		uint64_t meta_hash;	    /* of its metadata; 0 if unknown */
	} original;

	bool deleted; /* the original is gone; move_delete() sets this */

	struct move_prepared *prepared; /* private */
};

/*
 * A file that has never been stored needs no copy: it will replace @to when it is committed. A file
 * whose multipart upload has begun is committed first.
 */
int move_copy(struct move *move);

/* Delete the original, unless another client has changed it since the copy. */
int move_delete(struct move *move);

/*
 * The same for 1 to MOVE_DELETE_MAX moves, in few requests if their keys lie close together. A
 * larger batch would leave a store that ignores conditions longer between a check and its delete.
 */
#define MOVE_DELETE_MAX 125
int move_delete_all(struct move *const *moves, size_t count);

/*
 * Have the store move everything under the prefix @from to the prefix @to, in one atomic step.
 * Return: also -EOPNOTSUPP if it cannot, or -ENOENT if it has nothing there.
 */
int move_tree(struct cache *cache, const char *from, const char *to);

/* End the move. If @moved, @move->file (if any) takes the new key. Otherwise it is unchanged. */
void move_end(struct move *move, bool moved);
