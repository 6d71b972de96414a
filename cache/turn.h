/*
 * turn.h: the inside of a file, for the sources that make up file.h and move.h.
 *
 * Whoever has the turn owns the draft, and may wait for the network with it. The turn can pass
 * from one thread to another. The lock is held only briefly. Fields marked "both" change under the
 * two together, and are read under either.
 */
#pragma once

#include "draft.h"

enum urgency {
	UNCHANGED,
	DUE_AT_LAST_CLOSE,
	DUE_AT_FLUSH
};

struct file {
	struct cache *cache;

	pthread_mutex_t lock;
	pthread_cond_t turn_free;
	bool turn_taken;
	unsigned readers, writers;
	bool deserted;	    /* since the draft began */
	unsigned unflushed; /* writers that have yet to be closed for the first time */

	struct version *base; /* both; NULL until the store has held the file */
	struct draft *draft;  /* both; NULL if nothing is unsaved */
	struct target
		target; /* both, as are the next seven; or the lock's while nobody has the turn */
	bool has_meta;
	bool written; /* meta_note_write() has been applied since the metadata last changed */
	bool copying; /* if the base is gone from the store, it may be our own doing */
	bool lost;
	uint64_t size;
	int64_t stored_at;
	int error;

	enum urgency urgency; /* the turn's, as are the next two */
	bool removed;
	bool kept; /* by file_retire_begin(), so it needs nothing of the store */
};

void turn_take(struct file *file);
void turn_end(struct file *file);

/* All the rest want the turn. */

int turn_check(struct file *file); /* a part may have failed in the background */

/* Make sure of a draft that can grow to @size bytes. */
int turn_begin_change(struct file *file, uint64_t size);

/* End the draft, if any. An @error is the file's from now on. Return: @error. */
int turn_end_draft(struct file *file, int error);

int turn_commit(struct file *file);
int turn_commit_early(struct file *file); /* the only way to get at parts that have been dropped */

void turn_expect_copy(struct file *file); /* until the turn ends */

/* The file takes over the reference to @stored as its base, and @meta. Either may be NULL. */
void turn_adopt(struct file *file, struct version *stored, struct fields *meta);

/* There is no draft. Store the same bytes again, with @meta. A failure leaves the file as it was.
 */
int turn_relabel(struct file *file, const struct fields *meta);

/*
 * Needs no file. Store the bytes of @source as @target, whose metadata becomes what was stored.
 * On success *@out is a reference to the new version.
 */
int store_as(struct version *source, struct target *target, struct version **out);
