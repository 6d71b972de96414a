/*
 * expire_all.h: ending the ttl of every name and attribute at once, because a lock has been taken
 * and its last holder may have changed anything.
 *
 * Unlike a refresh, this costs time only for the inodes that have been used within the ttl, and a
 * reply that is in flight still answers the call that asked for it. So it can be done many times a
 * second. With ttl=inf it does nothing.
 *
 * Threading: a thread that serves a call, without the namespace's lock.
 */
#pragma once

#include "ns_state.h"

/*
 * Either way, the next open, stat, access or readlink of a file asks the store. The kernel also has
 * to look each name up again, for other calls. It takes a directory's lock to arrange that.
 */
enum expire_mode {
	EXPIRE_AND_WAIT,
	EXPIRE_NAMES_LATER, /* for a call during which the kernel has a directory locked */
	EXPIRE_FOUND_LATER, /* the same, but the names that were found missing are kept */
};

void expire_all(struct ns *ns, enum expire_mode mode);
