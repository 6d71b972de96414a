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
 * kernel's locks would have blocked wait for it here. When the abandoned request ends, we tell the
 * kernel to invalidate whatever the request changed.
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

	/* Lists a directory. A directory handle allows only one such request at a time. */
	REQUEST_READDIR,

	/* Changes the inode. If the request has a name, it changes that entry of the directory. */
	REQUEST_MODIFY,

	/* fsync(2), syncfs(2) or flock(2). */
	REQUEST_SYNC,

	/*
	 * close(2). If the program has been killed, the request is abandoned only after a second,
	 * so that the program's files are usually stored by the time it exits.
	 */
	REQUEST_FLUSH,
};

typedef void handle_closer(struct ns *ns, uint64_t handle);

/*
 * One FUSE request in progress. It normally lives on its handler's stack, declared with REQUEST().
 * A read is handed from thread to thread instead, and the last of them calls request_end().
 */
struct fs_request {
	fuse_req_t req;
	enum request_kind kind;

	/*
	 * The inode that the request is about. If @name is set, @node is the directory that
	 * contains that name. to_node and to_name are the destination of a rename. For a link,
	 * to_node is the file that is linked.
	 */
	fuse_ino_t node, to_node;
	const char *name, *to_name;

	uint64_t handle; /* the file or directory handle that the request uses, or 0 */

	/*
	 * The kernel is writing back the dirty pages of an mmap. No program is waiting, and the
	 * kernel would not retry, so the request is never abandoned.
	 */
	bool is_writeback;

	struct fs_call *call; /* request_begin() sets it to the current call, if it is NULL */

	/* Set by request_begin(). */
	struct mount *mount;
	struct ns *ns;
	struct inode *inode, *to_inode;

	/*
	 * This request had to wait for an abandoned one, so what the kernel had cached about the
	 * inode, such as its size, may be out of date.
	 */
	bool waited;

	/*
	 * Private to killable_request.c. While the request is on the tracker's list, other threads
	 * use these fields under the tracker's lock. The fields have no GUARDED_BY, because the
	 * handler's thread also uses them without the lock while the request is not on the list.
	 */
	enum request_state {
		REQUEST_UNWATCHED,
		REQUEST_WATCHED,
		REQUEST_ABANDONED
	} state;
	pid_t caller;
	int64_t check_at; /* when the watcher will next check on the caller */

	/*
	 * The references that the request holds: to @inode, to its entry @name, to @to_inode, and
	 * to its entry @to_name. Unused slots are NULL.
	 */
	struct inode *held[4];

	/*
	 * The function with which request_end() must close @handle. It is set if the kernel
	 * released the handle while this abandoned request was still using it.
	 */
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
 * Stop the watcher from replying to the request. If @result is an error, this also sends that error
 * as the reply.
 * Return: true if the handler must now send its reply of success. If it returns false although
 * @result is 0, the request was abandoned, and the handler must release whatever it was going to
 * give the kernel.
 */
bool request_claim_reply(struct fs_request *request, int result);

/* Reply with @result, for an operation whose reply carries no data. */
void request_reply_result(struct fs_request *request, int result);

/*
 * Whether a handler that is waiting for something should stop: the request has been abandoned; or
 * it is @interruptible, and its caller has had a signal.
 */
bool request_should_give_up(struct fs_request *request, bool interruptible);

void request_end(struct fs_request *request);

/*
 * Call @close on @handle. If abandoned requests still use the handle, return at once instead, and
 * @close is called when the last of those requests ends.
 */
void request_tracker_close_handle(struct mount *mount, uint64_t handle, handle_closer *close);

/* Return: how many requests of killed programs are still modifying, syncing or closing files. */
unsigned request_tracker_abandoned_changes(const struct mount *mount);

/*
 * List the calls that programs are waiting for. Those that began before anybody ran "top" get their
 * paths here. Return: how many there are, or -ENOMEM. The caller frees *@out and each path in it.
 */
ssize_t request_tracker_list_pending(const struct mount *mount, struct call_origin **out);

/* Start the watcher thread, and set @mount->tracker. */
int request_tracker_start(struct mount *mount);

/* Stop the thread, and clear @mount->tracker. Every request must have ended. */
void request_tracker_stop(struct mount *mount);
