/*
 * killable_request.h: letting a killed program exit while its FUSE request waits for the store.
 *
 * Once the daemon has read a request, the kernel keeps the calling program waiting for the reply,
 * even after SIGKILL. So a watcher thread checks on the callers of slow requests, and replies EINTR
 * for any that has been killed. The request is then "abandoned". Its handler is not cancelled, and
 * the layers below are not told: the work runs to its end, so a killed program's writes are still
 * committed.
 *
 * On that early reply, the kernel drops the inode references and the locks that it held for the
 * request. An abandoned request therefore takes its own references, and later requests that the
 * kernel's locks would have blocked wait for it here. When it ends, the kernel is told to
 * invalidate whatever it changed.
 *
 * Ownership: between request_begin() and request_claim_reply(), the watcher may reply and so free
 *            the fuse_req_t. The handler must then use only the fields of its fs_request.
 * Threading: the tracker's lock is taken before the namespace's lock.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "mount.h"

enum request_kind {
	/* Changes nothing: lookup, getattr, read and the like. */
	REQUEST_QUERY,

	/* Reads through a directory handle, which allows only one request at a time. */
	REQUEST_READDIR,

	/* Changes the inode. If the request has a name, it changes that entry of the directory. */
	REQUEST_MODIFY,

	/* fsync(2) or syncfs(2). */
	REQUEST_SYNC,

	/*
	 * close(2). A killed program is made to wait a second before this is abandoned, so that its
	 * files are usually stored by the time that it exits.
	 */
	REQUEST_FLUSH,
};

typedef void handle_closer(struct ns *ns, uint64_t handle);

/* One FUSE request in progress. It lives on its handler's stack; declare it with REQUEST(). */
struct fs_request {
	fuse_req_t req;
	enum request_kind kind;

	/*
	 * The inode that the request is about or, if there is a name, the directory that has that
	 * entry. to_node and to_name are the destination of a rename.
	 */
	fuse_ino_t node, to_node;
	const char *name, *to_name;

	uint64_t handle; /* the file or directory handle that the request uses, or 0 */

	/*
	 * The kernel is writing back the pages of a mapping. No program is waiting, and the kernel
	 * would not retry, so the request is never abandoned.
	 */
	bool is_writeback;

	/* Set by request_begin(). */
	struct mount *mount;
	struct ns *ns;
	struct inode *inode, *to_inode;

	/* It had to wait for an abandoned request, so what the kernel knew may be out of date. */
	bool waited;

	/*
	 * Private to killable_request.c. While the request is on the tracker's list, other threads
	 * use these under the tracker's lock. They are not annotated, because the handler's thread
	 * also uses them without the lock, before and after that time.
	 */
	enum request_state {
		REQUEST_UNWATCHED,
		REQUEST_WATCHED,
		REQUEST_ABANDONED
	} state;
	pid_t caller;
	int64_t check_at; /* when the watcher will next check on the caller */

	/* References to the inode and its named entry, and likewise for a rename's destination. */
	struct inode *held[4];

	/* Set if the kernel released the handle while this request was abandoned. */
	handle_closer *deferred_close;

	struct fs_request *prev, *next;
};

static inline struct mount *mount_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

/* The node id that we give the kernel is the inode's address. It is unrelated to st_ino. */
static inline struct inode *inode_at(struct ns *ns, fuse_ino_t node)
{
	return node == FUSE_ROOT_ID ? ns_root(ns) : (struct inode *)(uintptr_t)node;
}

/*
 * Declare a request, and call request_end() on it when it goes out of scope. Further arguments are
 * designated initialisers for other fields.
 */
#define REQUEST(request, its_req, its_kind, its_node, ...)                                         \
	__attribute__((cleanup(request_end))) struct fs_request request = {                        \
		.req = (its_req), .kind = (its_kind), .node = (its_node), __VA_ARGS__              \
	}

/*
 * Start watching the request, and wait for any abandoned request that conflicts with it.
 * Return: 0 if the handler should do the work; -EINTR if the caller has already been killed; or
 * -EROFS for a change to a read-only mount.
 */
int request_begin(struct fs_request *request);

/*
 * Stop the watcher from replying to the request. If @result is an error, this also sends it.
 * Return: true if the handler must now send its reply of success. If it is false although @result
 * is 0, the request was abandoned, and the handler must release whatever it was going to give the
 * kernel.
 */
bool request_claim_reply(struct fs_request *request, int result);

/* Reply with @result, for an operation whose reply carries no data. */
void request_reply_result(struct fs_request *request, int result);

void request_end(struct fs_request *request);

/*
 * Call @close on @handle. If abandoned requests still use the handle, return at once instead,
 * and leave the call to the last of them to end.
 */
void request_tracker_close_handle(struct mount *mount, uint64_t handle, handle_closer *close);

/* Return: the number of abandoned requests that are still modifying, syncing or closing files. */
unsigned request_tracker_abandoned_changes(const struct mount *mount);

/* Start the watcher thread, and set @mount->tracker. */
int request_tracker_start(struct mount *mount);

/* Stop the thread, and clear @mount->tracker. Every request must have ended. */
void request_tracker_stop(struct mount *mount);
