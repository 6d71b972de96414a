/* close.h: closing file handles, one by one or all at unmount, and following up failed commits. */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * If a commit of the file has failed, queue its retry, and make the kernel drop any cached pages
 * that the failure has made stale.
 */
void close_note_failure_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);
