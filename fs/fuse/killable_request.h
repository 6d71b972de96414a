/*
 * killable_request.h: a request that may wait for the store, and letting go of a program that is
 * killed in one.
 *
 * Once we have read a request, the kernel holds even a killed program until the reply. So a watcher
 * answers EINTR for it. The work is not cancelled, and nothing below needs to know: it goes on to
 * its end, and a killed program's writes are still committed.
 *
 * With that reply the kernel gives up the references and locks that it had for the request. A call
 * that has been let go therefore holds its inodes itself, and others that the kernel would have
 * kept apart from it wait here. When it ends, the kernel is told to forget what it changed.
 *
 * Ownership: the request is not the handler's between request_begin() and request_claim_reply():
 * use the call's own fields. Threading: the lock of the calls comes before that of the namespace.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "mount.h"

enum request_kind {
	REQUEST_QUERY,
	REQUEST_READDIR, /* through a directory handle, which takes one at a time */
	REQUEST_MODIFY,	 /* the inode; or, with a name, the directory and that entry */
	REQUEST_SYNC,
	REQUEST_FLUSH, /* a killed program is given a moment, so that it mostly ends with all stored
			*/
};

typedef void handle_closer(struct ns *ns, uint64_t handle);

struct fs_request {
	fuse_req_t req;
	enum request_kind kind;
	fuse_ino_t node, to_node; /* the second of each is a rename's */
	const char *name, *to_name;
	uint64_t handle;   /* or 0 */
	bool is_writeback; /* the kernel makes it by itself, and would not try again */

	/* Set by request_begin(). */
	struct mount *mount;
	struct ns *ns;
	struct inode *inode, *to_inode;
	bool waited; /* for one that was let go, so what the kernel knew is out of date */

	/* Private. */
	enum request_state {
		REQUEST_UNWATCHED,
		REQUEST_WATCHED,
		REQUEST_ABANDONED
	} state;
	pid_t caller;
	int64_t check_at; /* when the watcher next looks at the caller */
	struct inode *held[4];
	handle_closer *deferred_close; /* the handle has been released meanwhile */
	struct fs_request *prev, *next;
};

static inline struct mount *mount_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

/* The kernel's name for an inode is its address. st_ino is another matter. */
static inline struct inode *inode_at(struct ns *ns, fuse_ino_t node)
{
	return node == FUSE_ROOT_ID ? ns_root(ns) : (struct inode *)(uintptr_t)node;
}

/* Declare a call that ends with its scope. Further arguments initialise other fields. */
#define REQUEST(request, its_req, its_kind, its_node, ...)                                         \
	__attribute__((cleanup(request_end))) struct fs_request request = {                        \
		.req = (its_req), .kind = (its_kind), .node = (its_node), __VA_ARGS__              \
	}

/* Return: 0; or do not do the work: -EINTR if its program has been killed already, or -EROFS. */
int request_begin(struct fs_request *request);

/*
 * Reply with @result if that is an error. Return: true if the request is the handler's again, for
 * its reply of success. If it is false for a @result of 0, undo what the kernel was to be given.
 */
bool request_claim_reply(struct fs_request *request, int result);

void request_reply_result(struct fs_request *request,
			  int result); /* for a request whose success says no more */
void request_end(struct fs_request *request);

/* Call @close now; or, if calls on @handle have been let go, when the last of them ends. */
void request_tracker_close_handle(struct mount *mount, uint64_t handle, handle_closer *close);

/* How many changes go on whose programs have been killed. */
unsigned request_tracker_abandoned_changes(const struct mount *mount);

/* These set and clear @mount->calls. */
int request_tracker_start(struct mount *mount);
void request_tracker_stop(struct mount *mount); /* no call may be left */
