/*
 * file.h: the contents of one file: a version of an object, and the changes not yet committed.
 *
 * A file sees its own commits. It can also "follow" those of other clients that leave its bytes as
 * they are: an append, a change of attributes, or a replacement by the same bytes. After any other,
 * the file is outdated, and the caller creates a new one.
 *
 * When an upload fails, the changes are kept on disk (kept.h), and every later call returns the
 * same error. The exception is a completely written file whose commit failed because of an outage.
 * That commit is deferred, and the file is said to be "waiting" for the store. Only the writers
 * that were open at the time get the error. Everybody else sees the file as it was written, while
 * it waits for file_retry() to store it.
 *
 * Threading: any thread. Changes to one file are serialised by its I/O lock.
 * Blocking:  calls marked "quick" never sleep, and may be made under a lock. The rest may wait
 *            for memory, the disk or the store, each time with a deadline.
 */
#pragma once

#include <string.h>
#include <sys/uio.h>

#include "cache/cache.h"
#include "cache/kept.h"
#include "cache/meta.h"

#define FILE_READ_MAX (4 * MIB)
#define FILE_WHOLE_MAX (4 * MIB) /* an object of up to this size is fetched by one request */
#define FILE_VIEW_PIECES 32

struct file;
struct file_handle;
struct lease;
struct version;

enum file_access {
	FILE_READ = 1,
	FILE_WRITE = 2,
	FILE_APPEND = 4 /* only for file_open(), with FILE_WRITE: the file is a log */
};

struct file_state {
	uint64_t size;
	struct timespec mtime; /* of the object or last write; used if the metadata has none */
	bool has_meta;
	bool unsaved; /* it has changes or is being copied, so the store may differ */
	bool broken;  /* an upload failed, a read found the object replaced, or see file_append() */
	bool gave_way;	/* another client has the name, and this file's writers are done */
	bool lost;	/* it has been deleted, and its contents could not all be kept */
	bool rewriting; /* it was truncated to zero, and has not been committed since */
	bool at_work;	/* file_opener_closed() has not yet been called for some writer */
	unsigned writers;
	unsigned reversions;	       /* how often a failure or a race has changed its bytes */
	unsigned growths;	       /* how often it has followed an append */
	uint64_t grown_from;	       /* its size before the first of those */
	int64_t followed_at;	       /* when the last version that it followed was asked for */
	int error;		       /* of the upload that failed */
	int64_t waiting_since;	       /* by clock_wall(); 0 if it is not waiting */
	char waiting_id[KEPT_ID_SIZE]; /* of its kept change; empty if it is not waiting */
	int64_t stored_at;	       /* when our last commit ended, by clock_now(); or 0 */
	char etag[STORE_ETAG_SIZE];    /* empty if the store has never held the file */
};

/* The result of a read: pointers into the pool, which stay valid until file_view_release(). */
struct file_view {
	unsigned count;
	struct iovec pieces[FILE_VIEW_PIECES];
	struct buf *bufs[FILE_VIEW_PIECES];
};

/* Quick. Without an @object, the file is new, empty and unsaved. */
int file_create(struct cache *cache, const char *key, const struct store_object *object,
		struct file **out);

/*
 * Create a file that is waiting for the store, with the contents of the kept change @kept. The
 * caller must have locked @kept. On success the file takes ownership of it.
 */
int file_create_waiting(struct cache *cache, struct kept *kept, struct file **out);

/*
 * Quick. Record that the file was created with O_EXCL. If its first commit fails, the mount will
 * then not retry it.
 */
void file_mark_exclusive(struct file *file);

/* Whether a file with this name or key counts as a lock file, if it is created with O_EXCL. */
static inline bool file_name_is_lock(const char *name)
{
	return strcmp(strrchr(name, '.') ?: "", ".lock") == 0;
}

/*
 * Quick. Give a new file the lease that keeps other nodes from creating its name. The file releases
 * it once it has been stored, renamed or removed, or has failed.
 */
void file_hold_name(struct file *file, struct lease *lease);

/* Quick. Record that the file was created with O_TRUNC, and so is meant to be empty. */
void file_mark_truncated(struct file *file);

/*
 * Quick. Call this on a new file, before any other thread can see it. None of it is stored until
 * file_link(), so its key serves only for messages.
 */
void file_mark_unnamed(struct file *file);

/*
 * Store an unnamed file as the new object @key, with @edit applied to its metadata. It is then an
 * ordinary file. A failure leaves it as it was, and is not retried. -ESTALE: @key exists.
 */
int file_link(struct file *file, const char *key, struct meta_edit edit);

/* Quick. All its handles must have been closed. */
void file_destroy(struct file *file);

void file_state(struct file *file, struct file_state *out); /* quick */

/* Quick. @access is a mask of enum file_access. */
int file_open(struct file *file, unsigned access, struct file_handle **out);

/* Frees the handle. The last writer's close commits whatever is unsaved, and returns the result. */
int file_close(struct file_handle *handle);

/* Read all @len bytes, or as many as there are before the end of the file, or else fail. */
int file_read(struct file_handle *handle, uint64_t off, size_t len, struct file_view *view);
void file_view_release(struct file_view *view);

/* A read that no thread waits for. It is the caller's memory, and must outlive the read. */
struct file_read {
	uint64_t off;
	size_t len;
	struct file_view view; /* empty unless the read succeeds */

	/* Runs on any thread, perhaps before file_read_start() has returned. It must not sleep. */
	void (*done)(struct file_read *read, int result);
};

/*
 * Like file_read(), but this never sleeps, and takes no mount-wide lock if the data is cached.
 * Return: the result; or -EINPROGRESS, and @request->done() gets the result exactly once. @handle
 * must stay open until then.
 *
 * The result is -EAGAIN if the read involves unsaved changes, or if the object has changed and the
 * file may have to follow it. Use file_read() for those.
 */
int file_read_start(struct file_handle *handle, struct file_read *request);

/* Whether the pool and the disk cache have all of the file, or else it has unsaved changes. */
bool file_is_cached(struct file *file);

/*
 * Fetch what is not cached of a file of up to FILE_WHOLE_MAX, as its first read would. Return: 0;
 * -ESTALE if another client has replaced or removed the object; or the store's error. -EACCES is
 * left for a read to report, since a file is also opened to lock it or to change its mode.
 */
int file_fetch_for_open(struct file *file);

/*
 * Quick. A reply has shown @object with the version ID @id, which is empty if the bucket keeps no
 * versions. If that is the file's object, the file can go on reading it once it has been replaced.
 */
void file_learn_version_id(struct file *file, const struct store_object *object, const char *id);

/* Read the last byte. Return: the file's size; or 0 if it is empty, unsaved or cannot be read. */
uint64_t file_last_byte(struct file *file, char *out);

/* Quick. Whether @handle has read any bytes that had to be fetched first. */
bool file_was_cold(const struct file_handle *handle);

/*
 * Return: the bytes written, which are fewer than @len only if writing the rest would fail.
 * -ESTALE: it would overwrite what another client has appended since @handle was opened.
 * -EFBIG: the file would need more parts than an upload can have.
 * -ENOSPC: the pool and the disk are full of changes that cannot be uploaded yet.
 */
ssize_t file_write(struct file_handle *handle, uint64_t off, const void *data, size_t len);

/*
 * The same for O_APPEND. *@off is where the caller believes the file to end, and is set to where
 * the bytes have gone. @may_continue says that they may be only the first piece of one write(2).
 *
 * If a commit of nothing but appends loses a race, they are added to the end of the winner, and the
 * file becomes that version. Its readers may have seen other bytes at those offsets. So if it has
 * any, it is broken: all reads give -ESTALE from then on, but writes go on working.
 */
ssize_t file_append(struct file_handle *handle, uint64_t *off, const void *data, size_t len,
		    bool may_continue);

/*
 * Quick. Announce that the next write is synchronous (O_SYNC). If the commit that follows it fails,
 * the write counts as failed, and the commit is not retried.
 */
void file_expect_sync_write(struct file_handle *handle);

/*
 * Write back the pages of a memory mapping. The program cannot be told of an error, and will not
 * try again, so either all is written or the whole file fails. If space is short, this commits
 * early to free some.
 */
int file_write_back(struct file_handle *handle, uint64_t off, const void *data, size_t len);

/*
 * Quick. Return: a reference to the stored version of the file, which may outlive the file; or NULL
 * if the file has unsaved changes. file_put_stored() accepts NULL.
 */
struct version *file_get_stored(struct file_handle *handle);
void file_put_stored(struct version *stored);

/*
 * Write the @len bytes at @off in @source to the same offset in the file, by a copy in the store.
 * Return: the bytes written, which may be fewer; or -EOPNOTSUPP, if the caller has to read and
 * write them itself; or an error as from file_write().
 */
ssize_t file_copy(struct file_handle *handle, struct version *source, uint64_t off, size_t len);

int file_truncate(struct file_handle *handle, uint64_t size);

/* Make the file at least @size bytes long. No space is reserved for it. */
int file_extend(struct file_handle *handle, uint64_t size);

/* Zero the @len bytes at @off. This does not extend the file. */
int file_zero(struct file_handle *handle, uint64_t off, uint64_t len);

#define FILE_WARM_STEP (8 * MIB)

enum file_warm_mode {
	FILE_WARM_FETCH, /* fetch whatever is missing or damaged in the disk cache */
	FILE_WARM_CHECK, /* fetch nothing, and return -ENOENT if anything is missing */
};

/*
 * Load FILE_WARM_STEP bytes of the stored object, or what is left of it, into the disk cache. @off
 * must be a multiple of that step. -ENOSPC: the disk cache is full. -EOPNOTSUPP: there is no
 * cache_dir.
 */
int file_warm(struct file_handle *handle, uint64_t off, enum file_warm_mode mode);

/*
 * The same for a version of the object @key, without a file. -ESTALE: the store no longer has that
 * version. If the whole object is fetched, *@has_meta is set, and @meta gets its metadata.
 */
int object_warm(struct cache *cache, const char *key, const struct store_object *object,
		uint64_t off, enum file_warm_mode mode, struct fields *meta, bool *has_meta);

/*
 * Quick. Offer the file @meta, from the reply to a request that was sent at @asked_at. The file
 * accepts @meta if @object is the version that the file holds, and the file has no newer metadata.
 * If @object is NULL, the file accepts @meta only if it has no metadata yet.
 *
 * A file that was created from an object must be given its metadata before it is changed. Otherwise
 * the commit would erase the object's metadata.
 */
void file_learn_meta(struct file *file, const struct store_object *object, struct fields *meta,
		     int64_t asked_at);

/*
 * Quick. The key held @object, with the complete metadata @meta, at @asked_at. Move the file to
 * that version if it is known to begin with all the file's bytes. A file that is
 * being changed stays. @listed is what a listing has shown of the file's own metadata, or empty.
 * Return: whether the file has moved, and so has taken the contents of @meta.
 */
bool file_follow(struct file *file, const struct store_object *object, struct fields *meta,
		 int64_t asked_at, const struct fields *listed);

/*
 * The same for any version, whatever its bytes. Handles stay usable, so their programs must be
 * ready for other contents, as one is that has just taken a lock. If the file is new and empty, or
 * has only been truncated to nothing, that change is dropped. *@emptied then says whether it was
 * a truncation, or a creation with O_TRUNC.
 *
 * Return: 1 if the file has moved; 0 if it has this version or a later one; -EBUSY if it has other
 * unsaved changes; -ENOENT if it has been unlinked; or the error that it has failed with.
 */
int file_catch_up(struct file *file, const struct store_object *object, struct fields *meta,
		  int64_t asked_at, bool *emptied);

/* Quick. Let @handle overwrite what others have appended so far, as if it had just been opened. */
void file_accept_growth(struct file_handle *handle);

/*
 * If the file is small and open for reading, fetch its contents now. The reply to that GET includes
 * the metadata, which saves a HEAD. Return: whether the metadata was obtained.
 */
bool file_fetch_meta(struct file *file);

int file_get_meta(struct file *file, struct fields *out); /* quick */
uint64_t file_meta_hash(struct file *file);		  /* quick; see store_meta_hash() */
void file_attrs(struct file *file, struct attrs *out);	  /* quick */

/*
 * Change the metadata. If the file is being written, the change is stored along with its data.
 * Otherwise it is stored now, by a server-side copy, and a failure leaves the file as it was.
 */
int file_edit_meta(struct file *file, struct meta_edit edit);

enum file_flush {
	FILE_FLUSH_NOTHING, /* commit nothing, but report an earlier failure */

	/*
	 * Commit, unless the only change is a truncation to zero. Shells and dd close a duplicate
	 * descriptor between truncating a file and first writing to it.
	 */
	FILE_FLUSH_WRITES,
	FILE_FLUSH_ALL,
};

/*
 * Call this for each close(2). If the file was truncated to zero to be rewritten, and a write has
 * failed since, neither this function nor file_close() commits it. The file fails, and the old
 * object stays.
 */
int file_flush(struct file_handle *handle, enum file_flush flush);

/* Commit the file, even if it is being rewritten. With commit=background that may just queue it. */
int file_commit_now(struct file_handle *handle);

/*
 * The same, for the call that creates the file, such as symlink(2). -ESTALE means that the name is
 * taken. No data is lost by that, so it is not reported as a failure, and nothing is kept.
 */
int file_commit_creation(struct file_handle *handle);

/* Like file_commit_now(), but return only when the bucket has the file. */
int file_sync(struct file_handle *handle);

/*
 * Quick. The program that opened @handle has closed it, though a mapping or a child may still use
 * it.
 */
void file_opener_closed(struct file_handle *handle);

/*
 * Quick. A process that opened or wrote to @handle has been killed. If the file was being rewritten
 * after a truncation to zero, and its new contents are not text, the file fails. The old object
 * then stays in the store.
 */
void file_writer_killed(struct file_handle *handle);

/*
 * Commit the file's changes on behalf of a sync, if file_opener_closed() has been called for all
 * its writers. With @open_too, commit even if a writer is still open, unless the file is being
 * rewritten. Return: the file's error, which is 0 if a failed commit will be retried.
 */
int file_commit_for_sync(struct file *file, bool open_too);

/*
 * These three functions are for a file that is waiting for the store, which means that its commit
 * has been deferred. They return -EALREADY if it is not waiting, and -EBUSY if it is being changed.
 *
 * file_retry() tries to store the file. If the store refuses, the changes are left for "s3rdmafs
 * recover". With @few_retries, requests give up after a few attempts. That keeps the delay short,
 * so that whatever the caller has just checked is still true at the commit.
 *
 * file_stop_retrying() stops retrying, and leaves the file for "s3rdmafs recover".
 *
 * file_discard_waiting() throws its changes away.
 */
int file_retry(struct file *file, bool few_retries, struct err *err);
int file_stop_retrying(struct file *file, enum kept_cause cause);
int file_discard_waiting(struct file *file);

/*
 * The writer is being cut off, as by an unmount. If it had truncated the object in order to rewrite
 * it, fail the file, since a commit would replace the whole old object by the start of the new one.
 * Return: -ECANCELED if the file was failed, or else 0.
 */
int file_abandon_rewrite(struct file_handle *handle);

/*
 * Call these around an operation that deletes or replaces the file's object. The file cannot change
 * in between. If it is open for reading, the first call fetches all its contents, space permitting.
 * If the object is then @gone, open handles go on using that local copy, and nothing more is
 * stored.
 *
 * Return: the ETag of the object under the file's key, or "" for none. It is valid until
 * file_unlink_end(). If the file was renamed over another before it was first stored, it is the
 * ETag of that other file's object.
 */
const char *file_unlink_begin(struct file *file);
void file_unlink_end(struct file *file, bool gone);
/* Delete the file's object. This calls file_unlink_begin() and file_unlink_end() itself. */
int file_remove(struct file *file);
