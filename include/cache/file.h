/*
 * file.h: the bytes of one file: a version of an object, and the changes not yet committed.
 *
 * A file follows its own commits and no others. If someone else replaces the object, the file
 * is outdated, and the caller makes a new one.
 *
 * Once an upload has failed, the changes are kept on disk (kept.h), and every later call fails the
 * same way. But after a fault that may pass, a whole file is "waiting": only the writers that were
 * open then have failed, and to all others it is as it was written, until file_retry() stores it.
 *
 * Threading: any thread. Changes to one file take turns.
 * Blocking:  calls marked "quick" never sleep, and may be made under a lock. The rest may wait
 *            for memory, the disk or the store, each time with a deadline.
 */
#pragma once

#include <sys/uio.h>

#include "cache/cache.h"
#include "cache/kept.h"
#include "cache/meta.h"

#define FILE_READ_MAX (4 * MIB)
#define FILE_WHOLE_MAX (4 * MIB) /* an object of up to this size is fetched by one request */
#define FILE_VIEW_PIECES 32

struct file;
struct file_handle;

enum file_access {
	FILE_READ = 1,
	FILE_WRITE = 2
};

struct file_state {
	uint64_t size;
	struct timespec mtime; /* of the object or the last write, if the metadata has none */
	bool has_meta;
	bool unsaved;	/* or being copied: either way, the store may not show what we have */
	bool broken;	/* an upload failed, or a read found the object replaced */
	bool lost;	/* it has been removed, and what it held was not kept */
	bool rewriting; /* its object has been emptied, and there has been no commit since */
	bool at_work;	/* a writer has yet to have its file_end_work() */
	unsigned writers;
	unsigned
		reversions; /* how often failed changes have been undone, back to what is waiting */
	int error;	    /* of the upload that failed */
	int64_t waiting_since; /* by clock_wall(); or 0, and then the next is empty */
	char waiting_id[KEPT_ID_SIZE];
	int64_t stored_at;	    /* when our last commit ended, by clock_now(); or 0 */
	char etag[STORE_ETAG_SIZE]; /* empty if the store has never held the file */
};

/* The pool's own pages, held until file_view_release(). */
struct file_view {
	unsigned count;
	bool awaited; /* private */
	struct iovec pieces[FILE_VIEW_PIECES];
	struct buf *bufs[FILE_VIEW_PIECES];
};

/* Quick. With no @object the file is new, empty and unsaved. */
int file_create(struct cache *cache, const char *key, const struct store_object *object,
		struct file **out);

/* A file that is waiting, with the locked @kept as its contents. On success it owns that. */
int file_create_waiting(struct cache *cache, struct kept *kept, struct file **out);

/* Quick. It was made with O_EXCL, so if its first commit fails, it does not wait. */
void file_mark_exclusive(struct file *file);

/* Quick. No handle may be left. */
void file_destroy(struct file *file);

void file_state(struct file *file, struct file_state *out); /* quick */

/* Quick. @access is a mask of enum file_access. */
int file_open(struct file *file, unsigned access, struct file_handle **out);

/* Frees the handle. The last writer's close commits whatever is unsaved, and returns the result. */
int file_close(struct file_handle *handle);

/* Gives all @len bytes, or all up to the end of the file, or an error. */
int file_read(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view);
void file_view_release(struct file_view *view);

/* Quick. Whether it has read bytes that had to be fetched first. */
bool file_was_cold(const struct file_handle *handle);

/*
 * Return: the bytes taken, which are fewer than @len only if the rest would fail.
 * -EFBIG: past what the part grid can hold.
 * -ENOSPC: the pool and the disk are full of changes that cannot be uploaded yet.
 */
ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len);

/* Quick. The next write is a synchronous one, so if its commit fails, the write has failed. */
void file_expect_sync_write(struct file_handle *handle);

/*
 * For a mapping's pages, whose owner cannot be told and will not try again: all, or the file fails.
 * If there is no room, it makes some by an early commit.
 */
int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len);

int file_truncate(struct file_handle *handle, uint64_t size);

/* Make the file at least @size bytes long. No room is set aside. */
int file_extend(struct file_handle *handle, uint64_t size);

/* Zero @len bytes at @off, as far as the file goes. */
int file_zero(struct file_handle *handle, uint64_t off, uint64_t len);

#define FILE_WARM_STEP (8 * MIB)

enum file_warm_mode {
	FILE_WARM_FETCH, /* get what the disk cache lacks, or has damaged */
	FILE_WARM_CHECK, /* only look: -ENOENT if it lacks any */
};

/*
 * Have the stored bytes at @off, a multiple of FILE_WARM_STEP, in the disk cache: one step of them,
 * or all up to the end. -ENOSPC: there is no room. -EOPNOTSUPP: there is no cache_dir.
 */
int file_warm(struct file_handle *handle, uint64_t off, enum file_warm_mode mode);

/*
 * Quick. Move @meta into the file, if it came with the file's own @object and the file has nothing
 * newer. With no @object, it is taken only if the file has none. A file that was made from an
 * object needs its metadata before it is changed, or a commit would drop that.
 */
void file_learn_meta(struct file *file, const struct store_object *object, struct fields *meta,
		     int64_t asked_at);

/* If the file is small and open for reading, fetch it now. Return: whether that brought metadata.
 */
bool file_fetch_meta(struct file *file);

int file_get_meta(struct file *file, struct fields *out); /* quick, as is the next */
void file_attrs(struct file *file, struct attrs *out);

/*
 * If the file is being written, the change goes up with its data. Otherwise it is stored now, by a
 * copy in the store, and a failure leaves the file as it was.
 */
int file_edit_meta(struct file *file, struct meta_edit edit);

enum file_flush {
	FILE_FLUSH_NOTHING, /* only report a failure */

	/*
	 * Commit, unless all that has happened is a truncation to nothing. Shells and dd close a
	 * duplicate between that and their first write.
	 */
	FILE_FLUSH_WRITES,
	FILE_FLUSH_ALL,
};

/*
 * What close(2) needs. A rewrite in which a write has failed is not committed by this, nor by
 * file_close(): the file fails, and the old object stays.
 */
int file_flush(struct file_handle *handle, enum file_flush flush);
int file_sync(struct file_handle *handle);

/* Quick. The program that opened @handle has let go of it. */
void file_end_work(struct file_handle *handle);

/* Quick. A process that opened or wrote @handle has been killed. That fails a binary rewrite. */
void file_writer_killed(struct file_handle *handle);

/*
 * Commit its changes if no program is at work on it; with @open_too, also if one is, unless it is
 * a rewrite. Return: the file's error, which one that is then waiting does not have.
 */
int file_settle(struct file *file, bool open_too);

/*
 * For a file that is waiting: try to store it; leave it for "s3rdmafs recover", as a refusal does
 * too; or give it up. -EALREADY: it is not waiting. -EBUSY: it is being changed. An attempt
 * @in_haste soon gives up on a store that fails, so what its caller has checked is still true.
 */
int file_retry(struct file *file, bool in_haste, struct err *err);
int file_hold_back(struct file *file, enum kept_cause cause);
int file_discard_waiting(struct file *file);

/*
 * The writer is being cut off. If it had truncated the object to rewrite it, fail the file, since
 * a commit would put the start of the new one in the place of all of the old.
 * Return: -ECANCELED if it did.
 */
int file_abandon_rewrite(struct file_handle *handle);

/*
 * Bracket whatever takes the object away, during which the file cannot change. If it is open for
 * reading, the first fetches what is missing, room permitting. Once the object is @gone, handles go
 * on with what the mount holds, and nothing more is stored.
 *
 * Return: the ETag of the object under the file's key, or "" for none, valid until
 * file_retire_end(). If the file was renamed over another before it was first stored, that is the
 * other file's object.
 */
const char *file_retire_begin(struct file *file);
void file_retire_end(struct file *file, bool gone);
int file_remove(struct file *file); /* the same around a DELETE */
