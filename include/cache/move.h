/*
 * move.h: giving an object another key, by a copy and a delete in the store.
 *
 * The steps are apart so that all the copies of a directory can come before its first delete.
 * A copy is never taken back: another client that makes the same move may have deleted the
 * original. A move of a file holds up all changes to it from a successful move_copy() to
 * move_end().
 *
 * Threading: one thread at a time for each move, though not always the same.
 * Blocking:  all but move_end() wait for the store.
 */
#pragma once

#include "cache/file.h"

struct move {
	struct cache *cache;
	const char *from, *to;
	struct file *file;    /* that has the key @from, if any */
	bool replace;	      /* whatever @to holds; otherwise that gives -ESTALE */
	const char *expected; /* if known, the ETag at @to, or empty: a repeated copy replaces no
				 other */
	bool commit_first;    /* @to has something, which an outdated copy must not replace */

	/* If set, and the content type is still @old_type, it becomes @new_type. */
	const char *old_type, *new_type;

	/* Set by move_copy(). */
	bool copied;	  /* @to has been written */
	bool source_gone; /* why it gave -ESTALE: there is no such object, or it is not the file's
			   */
	struct move_original {
		char etag[STORE_ETAG_SIZE]; /* empty if there is nothing to delete */
		uint64_t meta_hash;	    /* or 0 */
	} original;

	struct move_prepared *prepared; /* private */
};

/*
 * A file that has never been stored needs no copy, and will replace @to when it is committed. One
 * whose upload has begun is committed first.
 */
int move_copy(struct move *move);

/* It leaves alone a version that somebody else has written since. */
int move_delete(const struct move *move);

/* The file, if any, goes on under the new key if it has @moved, and else as it was. */
void move_end(struct move *move, bool moved);
