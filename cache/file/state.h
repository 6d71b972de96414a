/*
 * state.h: struct file and struct file_handle, for the sources behind cache/file.h and
 * cache/rename.h.
 *
 * A file has two locks:
 *
 * - The I/O lock (io_lock.h) is held for a whole operation, such as a write or a commit, and so
 *   across waits for the disk and the store. Its holder has sole use of the dirty file.
 * - The state lock is a mutex. It is held only briefly, and never across I/O, so that
 *   stat(), open() and reads of clean data do not wait for a commit.
 *
 * The I/O lock is taken first.
 */
#pragma once

#include "base/lock.h"
#include "cache/kept.h"
#include "log_schedule.h"
#include "log_timer.h"
#include "transport/lease.h"
#include "write/dirty_state.h"

LOCK_CLASS(file_state_lock);

/* The I/O lock is a flag, not a mutex, because one thread may take it and another release it. */
struct file_io_lock;
DECLARE_CAPABILITY(file_io_lock)
struct file_io_lock {
	bool held GUARDED_BY(file_state_lock);
	pthread_cond_t released;
};

/* What has been done to the dirty file so far. */
enum change_level {
	UNCHANGED,
	ONLY_EMPTIED, /* it has only been truncated to zero: see FILE_FLUSH_WRITES */
	CHANGED
};

/* What other clients have appended to the file while it followed them. */
struct file_growth {
	unsigned count;
	uint64_t start;		    /* of the first bytes that they added */
	struct range under_writers; /* covers all that they added while the file had writers */
};

/* What the file holds, and where that is to be stored. */
struct file_content {
	struct version *base;	  /* the stored version; NULL until the store has held the file */
	struct dirty_file *dirty; /* the unsaved changes; NULL if there are none */

	/*
	 * The file's contents while its commit is deferred (deferred_commit.h), or NULL. If there
	 * is also a @dirty file, it began as a copy of @deferred, and has the newer contents.
	 */
	struct kept *deferred;

	struct commit_target target;
	struct ancestor last_commit; /* @target points to it; it needs only the I/O lock */
	uint64_t size;
	int64_t stored_at;   /* when the last commit ended, by clock_now(); or 0 */
	int64_t seen_at;     /* when the last request that showed @base was sent; or 0 */
	int64_t followed_at; /* the same, for the last that brought another client's version */
	struct file_growth growth;
	bool has_meta; /* the object's metadata is known, and is in @target */

	/* meta_contents_changed() has already been applied to the current @target.meta. */
	bool meta_marked_written;

	/* A server-side copy is under way, so if the base vanishes, that may be our own doing. */
	bool copying;

	/* How often its appends have been moved behind another client's bytes. */
	unsigned displacements;
	bool unreadable; /* that has happened while it had readers; see file_append() */

	bool lost; /* the file has been deleted, and not all of it could be kept for its readers */
};

/* The file's failed commits. */
struct file_failures {
	int error; /* if set, the file has failed for good, and for all handles */

	/*
	 * The number of failures, and the latest error. A handle that was open for writing during a
	 * failure returns @last from then on.
	 */
	unsigned count;
	int last;

	unsigned reversions; /* how many failures took the file back to its deferred contents */
};

/*
 * A rewrite begins when an existing file is truncated to zero, and ends when its commit begins. If
 * it is cut short, the partial contents must not replace the old object.
 */
struct rewrite {
	bool active;
	bool is_text; /* it is not empty, and has no NUL near its start */

	/*
	 * Its writer has been killed, so it must never be committed. This is set without the I/O
	 * lock, so reading it takes the state lock.
	 */
	bool killed GUARDED_BY(file_state_lock);
};

/* How the file came by its unsaved contents. lost_race.h makes a commit's intent of this. */
struct write_history {
	bool claims_name; /* it was created with O_EXCL, or renamed with RENAME_NOREPLACE */
	bool creating;	  /* see file_commit_creation() */
	bool wrote;	  /* it has been written or truncated */
	bool overwrote;	  /* and not only by file_append() */
	bool sets_attrs;  /* as in struct write_intent */

	/* The rest outlasts a commit. The file has been empty since its writers opened it. */
	bool from_empty;
	bool gave_way; /* a commit has lost a race, and had nothing to store */
};

/* What log_commit.h knows about the file. */
struct file_log {
	struct log_timer timer; /* this alone needs no lock */
	struct log_schedule schedule;
	struct log_snapshot *snapshot; /* NULL unless a timed commit is in flight or in doubt */
	int64_t piece_until;	       /* see log_note_piece() */
	bool has_new_name;	       /* it has had writers ever since it was created */
	bool is_binary;		       /* its writers have put a NUL near its start */
	bool may_be_stored;	       /* the store may hold a snapshot that has been abandoned */
	struct ancestor abandoned;     /* its name, if it could become the base; else all zeros */
};

struct file {
	struct cache *cache;
	struct file_io_lock io_lock;
	struct file_state_lock state_lock;

	/*
	 * To change these three fields, hold both the I/O lock and the state lock. Either lock is
	 * therefore enough to read them, a rule that clang cannot check. Two changes are made under
	 * the state lock alone. One is setting rewrite.killed. The other is to learn metadata
	 * or follow another version, which happens only if the I/O lock is free or the file has no
	 * metadata yet.
	 */
	struct file_content content;
	struct file_failures failure;
	struct rewrite rewrite;

	/* Guarded by the state lock. */
	unsigned readers GUARDED_BY(file_state_lock);
	unsigned writers GUARDED_BY(file_state_lock);
	unsigned appenders GUARDED_BY(file_state_lock); /* writers with FILE_APPEND */
	unsigned unflushed GUARDED_BY(file_state_lock); /* writers that have had no close() yet */
	/* The writers for which file_opener_closed() has not been called yet. */
	unsigned unreleased GUARDED_BY(file_state_lock);
	bool has_had_backing GUARDED_BY(file_state_lock);     /* see cache/backing_file.h */
	struct lease *name_lease GUARDED_BY(file_state_lock); /* see file_hold_name() */
	bool sync_write GUARDED_BY(file_state_lock); /* an O_SYNC write awaits the commit */
	struct write_history history GUARDED_BY(file_state_lock);

	/*
	 * The file was created with O_EXCL. This is set under the state lock just after its
	 * creation, and a commit reads it without that lock.
	 */
	bool exclusive;

	/* Guarded by the I/O lock. */
	enum change_level change_level GUARDED_BY(file_io_lock);
	bool in_write_call GUARDED_BY(file_io_lock); /* a write() is only partly applied */
	bool in_append GUARDED_BY(file_io_lock);     /* and it adds to the end, for O_APPEND */
	int write_error GUARDED_BY(file_io_lock);    /* the dirty file's first failed write */
	bool removed GUARDED_BY(file_io_lock);	     /* it is unnamed, deleted or replaced */
	bool fully_local GUARDED_BY(file_io_lock);   /* file_unlink_begin() has fetched all of it */

	struct file_log log; /* guarded by the I/O lock */

	/* Also guarded by the I/O lock, and about the deferred commit. */
	unsigned deferred_at_failure GUARDED_BY(file_io_lock); /* @failure.count when deferred */
	bool few_retries GUARDED_BY(file_io_lock);	       /* see file_retry() */
	char *retry_error GUARDED_BY(file_io_lock);	       /* of the last retry; may be NULL */
};

struct file_handle {
	struct file *file;
	unsigned access;
	unsigned failures, reversions;	 /* the counts in @file->failure when this was opened */
	unsigned growths, displacements; /* and those in @file->content */

	/* Whether this handle is counted in @file->unflushed and in @file->unreleased. */
	bool unflushed GUARDED_BY(file_state_lock);
	bool unreleased GUARDED_BY(file_state_lock);

	atomic_bool cold; /* see file_was_cold() */
	struct read_context reader;
};

/* Return: the error that every change through @handle now fails with, or 0. */
int handle_error(const struct file_handle *handle);

/* Return: a reference to the base; or NULL if the file has unsaved changes, or has failed. */
struct version *file_stored_version(struct file *file);

/* Whether the writer of the current rewrite has been killed. */
bool file_writer_was_killed(struct file *file);

/* Whether the commit is that of file_commit_creation(). */
bool file_is_being_created(struct file *file);

bool file_has_writers(struct file *file);

/* Set @content.copying, until the I/O lock is released. */
void file_expect_copy(struct file *file) REQUIRES(file_io_lock);

/*
 * Make @stored the file's base, taking ownership of the caller's reference, and move @meta into the
 * file. Either may be NULL.
 */
void file_adopt(struct file *file, struct version *stored, struct fields *meta)
	REQUIRES(file_io_lock);

/* The same, for the version @object of the file's key. Return: 0 or -ENOMEM. */
int file_adopt_object(struct file *file, const struct store_object *object, struct fields *meta)
	REQUIRES(file_io_lock);

/* The file's unsaved contents have been stored. */
void file_clear_history(struct file *file) REQUIRES(file_io_lock);

/* A commit has put the file's appends behind another client's bytes, so it now has @size bytes. */
void file_note_displaced(struct file *file, uint64_t size) REQUIRES(file_io_lock);

/* Call this after a commit, for cache_observe_appends(). */
void file_announce_commit(struct file *file) REQUIRES(file_io_lock);

/* Fail the file for good, and for all handles. */
void file_fail(struct file *file, int error) REQUIRES(file_io_lock);
