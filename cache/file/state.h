/*
 * turn.h: the inside of a file, for the sources that make up file.h and move.h.
 *
 * Whoever has the turn owns the draft, and may wait for the network with it. The turn can pass
 * from one thread to another. The lock is held only briefly. Fields marked "both" change under the
 * two together, and are read under either.
 */
#pragma once

#include "cache/kept.h"
#include "memory/budget.h"
#include "upload/multipart.h"
#include "write/commit.h"
#include "write/dirty_file.h"
#include "write/kept_replay.h"
#include "write/kept_save.h"

enum change_level {
	UNCHANGED,
	ONLY_EMPTIED, /* which a close commits only if it is surely the last */
	CHANGED
};

struct file {
	struct cache *cache;

	pthread_mutex_t lock;
	pthread_cond_t turn_free;
	bool turn_taken;
	unsigned readers, writers;
	unsigned unflushed; /* writers that have yet to be closed for the first time */
	unsigned at_work;   /* writers that their openers have yet to close for the last */
	bool sync_write;    /* the draft has a write that returns only with its commit */
	bool exclusive;	    /* it was made with O_EXCL */

	/* A rewrite has emptied the object, and has not begun to commit since. */
	struct rewrite {
		bool active;  /* both, as is the next */
		bool is_text; /* it has bytes, and no NUL among the first */
		bool killed;  /* so it is never to be committed */
	} rewrite;

	/* Both. The target is the lock's alone while nobody has the turn. */
	struct version *base;	  /* NULL until the store has held the file */
	struct dirty_file *dirty; /* NULL if nothing has changed */
	struct kept
		*deferred; /* the contents, under any draft, if a passing fault kept them back */
	struct commit_target target;
	bool has_meta;
	bool meta_marked_written; /* meta_note_write() has been applied since the metadata last
				     changed */
	bool copying;		  /* if the base is gone from the store, it may be our own doing */
	bool lost;
	uint64_t size;
	int64_t stored_at;
	int error;	   /* for good, and for all handles */
	unsigned failures; /* each fails the writers that were open then, with @last_failure */
	int last_failure;
	unsigned reversions; /* those of them that took it back to what was waiting before */

	/* The turn's. */
	enum change_level change_level;
	bool in_write_call; /* a program's write is under way, which any failure leaves half done */
	unsigned deferred_at_failure; /* the number of the failure that left @waiting */
	bool in_haste;		      /* the attempt to store @waiting is one of many */
	char *retry_error;	      /* the last attempt to store @waiting failed; may be NULL */
	int write_error;	      /* the first that a program has had from this draft */
	bool removed;
	bool fully_local; /* by file_retire_begin(), so it needs nothing of the store */
};

struct file_handle {
	struct file *file;
	unsigned access;
	unsigned failures, reversions; /* the file's, when it was opened */
	bool unflushed, at_work;       /* under the file's lock */
	atomic_bool cold;
	struct read_context reader;
};

void file_io_lock(struct file *file);
void file_io_unlock(struct file *file);

/* All the rest want the turn. */

/* A part may have failed in the background, or a writer have been killed. */
int file_check_failure(struct file *file);

/* Make sure of a draft that can grow to @size bytes. */
int file_begin_change(struct file *file, uint64_t size);

/* Make a draft on the base alone. There is none yet. */
int file_begin_dirty(struct file *file);

/*
 * End the draft, if any. With an @error, its changes are kept on disk. The file then waits for the
 * store, if that can help; or else goes back to what was waiting before; or else the error is the
 * file's from now on. Return: @error.
 */
int file_end_dirty(struct file *file, int error);

int file_commit(struct file *file);

/* The draft has become @stored, whose reference this takes. What is left to do may fail. */
int file_finish_commit(struct file *file, struct version *stored);

/* There is no draft. Commit the file's metadata and size over what its object has. */
int file_commit_meta(struct file *file);

bool failure_is_transient(const struct file *file, int error); /* of the draft */

int file_commit_early(struct file *file); /* the only way to get at parts that have been dropped */

void file_expect_copy(struct file *file); /* until the turn ends */

/* The file takes over the reference to @stored as its base, and @meta. Either may be NULL. */
void file_adopt(struct file *file, struct version *stored, struct fields *meta);

/* There is no draft. Store the same bytes again, with @meta. A failure leaves the file as it was.
 */
int store_new_meta(struct file *file, const struct fields *meta);

/* waiting.c: a file whose contents are a kept change. */

/* Make @kept the file's contents. On success it is the file's, in the place of any other. */
int deferred_set(struct file *file, struct kept *kept);

/* It is not needed any more, if there is one: it has been stored; or the file removed. */
void deferred_mark_stored(struct file *file);
void deferred_discard(struct file *file);

/* Leave it for "s3rdmafs recover". There is no draft, and the file fails with @error. */
int deferred_give_up(struct file *file, enum kept_cause cause, int error);

/* There is no draft. If the fault may pass, the file goes on waiting. */
int retry_commit(struct file *file);

/* Make a draft with its contents, or with none if @empty; or store it, and make no draft. */
int retry_begin_change(struct file *file, bool empty);

int deferred_read(struct file *file, struct read_context *reader, struct range range, char *out);

/* Store it, unless all that a rename needs is deferred_rename() afterwards. */
int retry_before_rename(struct file *file);
void deferred_rename(struct file *file);

/* flush.c: why @handle can change nothing any more, or 0. Needs no turn. */
int handle_error(const struct file_handle *handle);

/*
 * Needs no file. Store the bytes of @source as @target, whose metadata becomes what was stored.
 * On success *@out is a reference to the new version.
 */
int copy_version(struct version *source, struct commit_target *target, struct version **out);
