/*
 * flock.h: flock(2). A lock is first granted among the handles of this mount. An exclusive one then
 * needs the file's lease too (transport/lease.h), so only one handle on each node asks the store.
 * Shared locks stay on the node, so that readers write nothing.
 *
 * Threading: any thread, without a pin.
 */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * The kernel has released @open, which is about to be closed. Return: whether it holds a lock whose
 * release may wait for the store.
 */
bool flock_begin_close(struct ns *ns, struct ns_file *open);

/* Call this before file_close(). See ns_yields_to_lock(). */
void flock_discard_if_yielding(struct ns *ns, struct ns_file *open);

/* Drop the handle's lock, if any. Call this before file_close(). */
void flock_close(struct ns *ns, struct ns_file *open);

/* Call this just before the handle stops counting as open. */
void flock_forget_handle_locked(struct ns *ns, struct ns_file *open) REQUIRES(ns_lock);
