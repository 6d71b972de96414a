/*
 * path_pin.h: keeping an inode's key from changing while it is used in requests.
 *
 * A thread "pins" an inode's path while it uses the key. A rename or an unlink "freezes" its inode,
 * and waits until neither that inode nor any below it is pinned. New pins on those inodes block
 * until the inode is thawed. So a thread must not take a pin while it holds another: the second pin
 * could wait for a rename that is waiting for the first. Use path_pin_both() to take two.
 */
#pragma once

#include "key.h"
#include "ns_state.h"

struct path_pin {
	struct ns *ns;
	struct inode *inode;
	struct ns_key key;
};

struct path_pin path_pin(struct ns *ns, struct inode *inode);
void path_pin_both(struct ns *ns, struct inode *a, struct inode *b, struct path_pin out[2]);
void path_unpin(struct path_pin *pin);

/*
 * Declare @name as a pin that lasts to the end of the scope. Do not use this macro in a function
 * that has a goto.
 */
#define PIN_PATH(name, ns, inode)                                                                  \
	__attribute__((cleanup(path_unpin), unused)) struct path_pin name = path_pin(ns, inode)

/* The caller must have pinned the inode's parent, or the directory that it is linked into. */
void path_freeze(struct ns *ns, struct inode *inode);
void path_thaw_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);
