/*
 * ns.h: the namespace: names, inodes, attributes and open files. It does not depend on FUSE.
 *
 * An inode stands for one version of an object, plus the later versions that are written through
 * that inode or that it can follow (cache/file.h). When the store shows any other version under the
 * name, a new inode takes the name, and open handles stay on the old inode. So the kernel's page
 * cache, which belongs to the inode, never mixes two clients' versions.
 *
 * -ESTALE from a call on a name or an inode means that the name has to be looked up again, which
 * the kernel does by itself.
 *
 * Ownership: each ns_entry that is returned counts as one lookup, which ns_forget() undoes. The
 *            exceptions are ns_getattr(), ns_stat() and ns_peek().
 * Threading: any thread, but one at a time for each directory handle. Like the kernel, the caller
 *            must serialise the changes to one directory, the changes to one inode's attributes,
 *            and all renames between directories.
 * Blocking:  calls marked "quick" never wait for the store. The others may.
 */
#pragma once

#include <limits.h>

#include "base/workq.h"
#include "cache/file.h"
#include "process/close_rule.h"
#include "transport/lease.h"

struct ns;
struct inode;
struct ns_dir;

/* The owner and permissions of objects whose metadata has none. */
struct ns_owner {
	uid_t uid;
	gid_t gid;
	mode_t umask;
	unsigned forced; /* a mask of enum attr: which of these override the metadata too */
};

struct ns_config {
	struct store *store;	    /* borrowed */
	struct cache *cache;	    /* borrowed */
	struct lease_table *leases; /* borrowed; NULL if locks stay on this node */
	int64_t timeout;	    /* the longest wait for a lease to be renewed */
	int64_t ttl;		    /* how long names and attributes are trusted */
	struct ns_owner owner;
	bool recheck_missing;  /* the ttl does not hold for missing names; see lookup/absence.h */
	bool attrs;	       /* modes, owners and times are read from metadata, and stored */
	bool enforced;	       /* the kernel checks permissions, so a lookup must not guess them */
	bool hide_set_id;      /* show no file as set-user-id or set-group-id */
	bool hide_devices;     /* show device nodes as empty files, and make none */
	size_t files_max;      /* with more file inodes, the least recently used are evicted */
	size_t listing_memory; /* the most bytes that recent listings may take */
};

struct ns_entry {
	struct inode *inode;
	struct stat attr;
	int64_t name_ttl, attr_ttl; /* how much longer the kernel may cache each */
	int64_t listing_ttl; /* a further limit for @attr: until ns_stat() is due to list it */
	/* The metadata is not known, so only the type, inode number and size are reliable. */
	bool guessed;
	bool has_grown; /* private: the kernel may not have been told of an append yet */
};

/* The user who creates a file or directory, and the permissions that it is to have. */
struct ns_creator {
	uid_t uid;
	gid_t gid;
	mode_t mode;
	pid_t thread;	 /* that makes the call; 0 if it is not known */
	uint32_t device; /* only for a device node */
};

/* In the order of their strength. */
enum flock_mode {
	FLOCK_NONE,
	FLOCK_SHARED,
	FLOCK_EXCLUSIVE,
};

/* An open file: the result of one open(2). */
struct ns_file {
	struct file_handle *handle;
	unsigned access;	/* a mask of enum file_access */
	bool bypass_page_cache; /* for appenders, and the only writer of an empty file */
	bool page_cache_valid;	/* the kernel may keep the pages that it has cached */

	/* The caller sets this at a close(2) that may be the last, and clears it at each write. */
	atomic_bool flushed;

	/* For the caller's own use. They start as zero, except for @users.last_changer. */

	/*
	 * Set once we have refused an O_DIRECT append because the kernel's cached file size was out
	 * of date. A later ftruncate() on this open file is then refused too.
	 */
	atomic_bool outdated;
	/* The kernel reads this open file from a file in the disk cache, without asking us. */
	bool passthrough;
	bool synchronous; /* it was opened with O_SYNC or O_DSYNC */
	struct open_users users;

	/* Private to the namespace. */
	struct ns *ns;
	struct inode *inode;
	unsigned missed_changes; /* the inode's @missed_changes at the time of the open */
	unsigned reversions;	 /* and its @reversions */
	struct {		 /* see locks/flock.h; changed under the namespace's lock */
		enum flock_mode mode;
		bool is_user;	     /* flock() has been called on it */
		bool in_call;	     /* and such a call is under way */
		bool unlocking;	     /* the lock is about to go */
		atomic_bool refused; /* its last attempt at an exclusive lock was refused */
		bool yielded;	     /* after that, it has begun to close */
	} flock;
	_Atomic uint64_t furthest_read; /* see ns_note_read() */
	_Atomic int64_t advanced_at;	/* when that last rose, or 0 */
	struct work release;
	struct ns_file *prev, *next;
};

int ns_create(const struct ns_config *config, struct ns **out);

/*
 * Store the root's attributes in the directory marker of the mount's prefix, and read that marker
 * now. Call this only if the mount has a prefix, and before any other call. Return: 0, even if the
 * store fails; or -ENOMEM.
 */
int ns_use_root_marker(struct ns *ns);

/*
 * Close, and so commit, every file that is still open. If its writer has been cut off, an
 * unfinished rewrite is not committed. @still_mounted says that this is so of all writers. Return:
 * the first error of such a writer's file that had unsaved changes.
 */
int ns_close_all(struct ns *ns, bool still_mounted);

/*
 * The caller must have called ns_close_all(). Destruction waits for the prefetch requests that are
 * in flight.
 */
void ns_destroy(struct ns *ns);

enum ns_invalidation {
	NS_DROP, /* drop the name; or the inode's attributes and pages */
	/*
	 * Have the name, or the inode's attributes, asked for again at their next use. Pages,
	 * working directories and mounts must stay. A kernel that cannot do that keeps the name.
	 */
	NS_EXPIRE,
	NS_EXPIRE_OR_DROP, /* the same, but such a kernel drops the name */
	NS_DROP_TAIL,	   /* drop the inode's attributes and last pages, and then raise its size */
};

struct ns_tail {
	uint64_t start; /* of the pages to drop */
	uint64_t size;	/* of the file; 0 to leave the kernel's size as it is */
	char last_byte;
};

/* Make the kernel give up @name in the directory @inode; or, if @name is NULL, @inode itself. */
typedef void ns_invalidator(void *context, struct inode *inode, const char *name,
			    enum ns_invalidation how, struct ns_tail tail);

/*
 * Set the callback @drop. It runs on a thread of the namespace, with no lock held. But a call that
 * only expires attributes must not block, and can come from any thread that is serving a request;
 * its @inode may have been freed. A NULL @drop stops the callbacks. Return: whether the previous
 * callback is still running.
 */
bool ns_set_invalidator(struct ns *ns, ns_invalidator *drop, void *context);

/*
 * Forget what the store has said about @name in the directory @inode, or about @inode itself if
 * @name is empty, and about everything below. Open files, unsaved changes and cached data stay. The
 * kernel is told in the background: pass *@ticket to ns_await_refresh(), which returns whether that
 * was done by @deadline.
 */
int ns_refresh(struct ns *ns, struct inode *inode, const char *name, uint64_t *ticket);
bool ns_await_refresh(struct ns *ns, uint64_t ticket, int64_t deadline);

/*
 * Quick. Like ns_refresh(), for the file or directory of the object @key, which need have no inode.
 * This affects only the namespace and the kernel, and no layer of the store.
 */
void ns_forget_key(struct ns *ns, const char *key);

/*
 * Quick. The kernel has missed a change to @name in @inode; or, if @name is NULL, to @inode itself.
 * Make the kernel drop its cached copy.
 */
void ns_invalidate(struct ns *ns, struct inode *inode, const char *name);

/*
 * Quick. Have a new inode take the name of the file @inode at its next lookup, as if another client
 * had replaced the object. Open handles stay on @inode.
 */
void ns_retire(struct ns *ns, struct inode *inode);

/*
 * Quick. Return the offset at which to append. Normally that is @believed, the file size that the
 * kernel has cached. If the kernel has ever missed a change to the file, it is the real size.
 */
uint64_t ns_append_offset(struct inode *inode, uint64_t believed);

uint64_t ns_file_size(const struct ns_file *open); /* quick */

/* Whether the kernel has missed a change since the file was opened, and may have an old size. */
bool ns_missed_change(const struct ns_file *open);

struct ns_status {
	uint64_t inodes, listing_bytes;
	unsigned writers;  /* handles open for writing, including those being closed */
	unsigned releases; /* closed handles that are committing in the background */
};

void ns_status(struct ns *ns, struct ns_status *out);

struct inode *ns_root(struct ns *ns); /* quick */

/*
 * Quick. Return: the path of @inode in the mount, followed by @name if that is given; or NULL. The
 * caller frees it. A directory's path ends in a slash, except the root's, which is empty.
 */
char *ns_path(struct ns *ns, struct inode *inode, const char *name);

/* Until @time, give the names in the root a name_ttl of 0, so that each use causes a lookup. */
void ns_uncache_root_names(struct ns *ns, int64_t time);

/*
 * Quick. Count one more lookup of @inode; or, if @name is given, of its child of that name. Return:
 * the inode that was counted, or NULL if that child has no inode.
 */
struct inode *ns_hold(struct ns *ns, struct inode *inode, const char *name);
void ns_forget(struct ns *ns, struct inode *inode, uint64_t lookups); /* quick */

/*
 * @thread is the one that asks, or 0. The caller must not cache -ENOENT. The namespace does that
 * itself, where it is safe.
 */
int ns_lookup(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
	      struct ns_entry *out);

/*
 * Look up a file without asking the store. Return: true if the name and all its attributes are
 * known, and the kernel may cache them. Only then does @out count as a lookup.
 */
bool ns_lookup_listed(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out);

int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, const struct ns_creator *maker,
	     struct ns_entry *out);

/*
 * Store a symbolic link to @target. If that is NULL, store an empty file, or the special file whose
 * type is in @maker->mode.
 */
int ns_make(struct ns *ns, struct inode *dir, const char *name, const char *target,
	    const struct ns_creator *maker, struct ns_entry *out);
int ns_readlink(struct ns *ns, struct inode *inode, char out[PATH_MAX]);
int ns_unlink(struct ns *ns, struct inode *dir, const char *name);
int ns_rmdir(struct ns *ns, struct inode *dir, const char *name);
int ns_rename(struct ns *ns, struct inode *dir, const char *name, struct inode *new_dir,
	      const char *new_name, bool replace);

/* Get an inode's attributes, from the store if they are unknown or have expired. */
int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out);

/* The same for a program that asks. A directory may be listed, to bring its mtime up to date. */
int ns_stat(struct ns *ns, struct inode *inode, struct ns_entry *out);

/*
 * After a lock or a refresh, the kernel may reach a file by a name that it has yet to expire. Ask
 * the store about that name, if nobody has since. -ESTALE makes the kernel look it up again. The
 * second function spares fstat(2), for which an open file keeps its version.
 */
int ns_confirm_name(struct ns *ns, struct inode *inode);
int ns_confirm_name_for_stat(struct ns *ns, struct inode *inode, pid_t thread);

/*
 * A program wants the size of a file: by fstat(2), or for a read at its end through @reader. If the
 * file is open, and the store has not been asked about it within the ttl, ask now, so that the file
 * can follow its object. This waits for a second at most, and ignores any failure.
 */
void ns_follow(struct ns *ns, struct inode *inode, const struct ns_file *reader);

/* Quick. @open is being read at @off. While its reads advance, ns_follow() asks nothing for it. */
void ns_note_read(struct ns_file *open, uint64_t off, int64_t now);

/*
 * If the file has followed an append, tell the kernel, and wait briefly for that. Call this before
 * the reply to an open. ns_lookup() and ns_getattr() do so themselves.
 */
void ns_show_growth(struct ns *ns, struct inode *inode);

/* A write at @off has bypassed the page cache. Drop the pages that other handles may have there. */
void ns_note_bypass(struct ns *ns, struct inode *inode, uint64_t off);

/* Quick. Get the attributes as far as they are known. */
int ns_peek(struct ns *ns, struct inode *inode, struct ns_entry *out);

int ns_setattr(struct ns *ns, struct inode *inode, const struct attrs *wanted);

/* Quick. Whether a program on this mount has the file open for writing. */
bool ns_is_being_written(struct inode *inode);

/*
 * ns_getxattr() and ns_listxattr() append to @out. ns_setxattr() removes the attribute if @value is
 * NULL. @flags are those of setxattr(2).
 */
int ns_getxattr(struct ns *ns, struct inode *inode, const char *name, pid_t thread,
		struct strbuf *out);
int ns_listxattr(struct ns *ns, struct inode *inode, pid_t thread, struct strbuf *out);
int ns_setxattr(struct ns *ns, struct inode *inode, const char *name, const void *value, size_t len,
		int flags);

/* The program that makes an open(2), and the kernel that it comes through. */
struct ns_opener {
	pid_t thread;

	/* Whether the page cache has the first @size bytes of @inode. It may sleep. */
	bool (*has_pages)(void *context, struct inode *inode, uint64_t size);
	void *context;
};

/*
 * @flags are those of open(2). The result is -ESTALE if the object has been replaced or removed,
 * unless the file is only to be read, and is wholly cached.
 *
 * After -ESTALE the kernel looks the name up and opens it again, but only once. That retry succeeds
 * if the calls that name their thread are used, which are those that end in _for. If the -ESTALE
 * comes from another call, such as ns_open_new(), prepare for the retry with ns_expect_retry(). It
 * is for @name in the directory @inode, or for the file @inode if @name is NULL.
 */
int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out);
int ns_open_for(struct ns *ns, struct inode *inode, int flags, const struct ns_opener *opener,
		struct ns_file **out);
void ns_expect_retry(struct ns *ns, struct inode *inode, const char *name, int flags, pid_t thread);
int ns_lookup_for(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
		  struct ns_entry *out);

/*
 * Quick. Call this with the @result of getting @inode's attributes for a stat or an access. After a
 * first -ESTALE, it prepares for the kernel's retry. Return: @result; or 0, with @out filled in, if
 * the retry has given -ESTALE too.
 */
int ns_finish_query(struct ns *ns, struct inode *inode, pid_t thread, int result,
		    struct ns_entry *out);

int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		const struct ns_creator *maker, struct ns_entry *entry, struct ns_file **out);

/* Make and open a file that has no name, for O_TMPFILE. Nothing is stored until ns_link(). */
int ns_open_unnamed(struct ns *ns, struct inode *dir, int flags, const struct ns_creator *maker,
		    struct ns_entry *entry, struct ns_file **out);

/*
 * Store the unnamed file @inode as @name in @dir. A failure leaves it as it was. -EPERM: it has had
 * a name, and an object cannot have two. @thread is as for ns_lookup().
 */
int ns_link(struct ns *ns, struct inode *inode, struct inode *dir, const char *name, pid_t thread,
	    struct ns_entry *out);

/*
 * Quick. Get the key and the version of the file @name in @dir, from its inode or a recent listing.
 * -ENOENT: neither has it, or it has unsaved changes.
 */
int ns_describe_object(struct ns *ns, struct inode *dir, const char *name,
		       char key[STORE_KEY_MAX + 1], struct store_object *out);

/*
 * Like object_warm(). If *@is_link is set, it stays so only if the object is a symbolic link. That
 * costs a request only if nothing had to be fetched.
 */
int ns_warm_object(struct ns *ns, const char *key, const struct store_object *object, uint64_t off,
		   enum file_warm_mode mode, bool *is_link);

/*
 * How long a call that is not to wait for a lock does so all the same. The kernel reports the last
 * close of a file only after close(2) has returned, so the lock may be about to go.
 */
#define LOCK_PATIENCE (100 * MSEC)

/*
 * flock(2). Return: 0; -EWOULDBLOCK at the deadline; the result of @wait->poll(); -ENOLCK if the
 * store has failed; or -ESTALE (locks/locked_file.h). An unlock that fails to commit the file gives
 * that error, and unlocks all the same.
 */
int ns_flock(struct ns *ns, struct ns_file *open, enum flock_mode mode, struct lock_wait *wait);

/*
 * Quick. Whether closing @open is to store nothing: it has left its file empty, and been refused
 * the lock. To store the empty file would make the commit of the lock's holder fail.
 */
bool ns_yields_to_lock(struct ns *ns, const struct ns_file *open);

/* Free the handle. The last writer's close commits the file, and returns the result. */
int ns_close(struct ns *ns, struct ns_file *open);

/* Like ns_close(), but if there is anything to commit, that happens in the background. */
void ns_release(struct ns *ns, struct ns_file *open);

/*
 * The commit at a close(2) has failed. Start retrying now, and not at the last close: other
 * processes may keep the file open for long.
 */
void ns_note_failure(struct ns *ns, struct inode *inode);

/* Quick. Fill in the fields of @facts that describe the file. */
void ns_describe_close(const struct ns_file *open, struct close_facts *facts);

/*
 * Before serving any request: resume retrying the commits that an earlier mount could not finish
 * during an outage.
 */
void ns_resume(struct ns *ns);

enum ns_sync {
	NS_SYNC_CLOSED,		    /* the files that programs have closed */
	NS_SYNC_CLOSED_FEW_RETRIES, /* the same, but give up on a dead store within seconds */
	/* Give up as quickly, but store open files too, unless they are being rewritten. */
	NS_SYNC_OPEN_TOO,
};

/*
 * Store the files at and below @top. Changes that only "s3rdmafs recover" can store are skipped,
 * and cause no error.
 */
int ns_sync(struct ns *ns, struct inode *top, enum ns_sync mode);

/* Wait until the changes that commit=background has queued at and below @dir are stored. */
int ns_sync_dir(struct ns *ns, struct inode *dir);

/* Count the closed files at and below @top that could not be stored, and are kept on disk. */
int ns_count_kept(struct ns *ns, struct inode *top, uint64_t *out);

/*
 * Like kept_store() and kept_discard(), but these also handle a change that this mount is still
 * retrying (a "waiting" file).
 */
int ns_store_kept(struct ns *ns, const char *id, bool replace, struct err *err);
int ns_discard_kept(struct ns *ns, const char *id, struct err *err);

struct ns_dirent {
	char name[NAME_MAX + 1];
	uint64_t number;
	mode_t type; /* 0 if only a lookup can tell */
};

/* Both are quick. @thread is as for ns_lookup(). */
int ns_opendir(struct ns *ns, struct inode *dir, pid_t thread, struct ns_dir **out);
void ns_closedir(struct ns *ns, struct ns_dir *handle);

/*
 * Get the entry at *@position, and advance *@position to the next entry. A position keeps its
 * meaning until position 0 is read again, which starts a new listing.
 *
 * Return: 0; -ENOENT past the end; -EAGAIN if a request is needed and @may_wait is false; -EINVAL
 * for a position that was never given out; or the store's error.
 */
int ns_readdir(struct ns *ns, struct ns_dir *handle, uint64_t *position, bool may_wait,
	       struct ns_dirent *out);
