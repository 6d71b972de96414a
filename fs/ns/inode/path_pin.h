/*
 * visit.h: holding an inode's key still while it is used in requests.
 *
 * A rename or a removal freezes its inode, and waits for the visits to that and to all below it.
 * New ones wait for the thaw. So never begin a visit during another.
 */
#pragma once

#include "inode.h"

struct visit {
	struct ns *ns;
	struct inode *inode;
	struct key key;
};

struct visit visit_begin(struct ns *ns, struct inode *inode);
void visit_begin_both(struct ns *ns, struct inode *a, struct inode *b, struct visit out[2]);
void visit_end(struct visit *visit);

/* A visit to the end of the scope. Keep it out of functions that use goto. */
#define VISIT(name, ns, inode)                                                                     \
	__attribute__((cleanup(visit_end))) struct visit name = visit_begin(ns, inode)

/* The caller is visiting its parent. */
void visit_freeze(struct ns *ns, struct inode *inode);
void visit_thaw_locked(struct ns *ns, struct inode *inode);
