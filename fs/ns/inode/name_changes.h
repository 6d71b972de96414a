/*
 * name_changes.h: remembering when each name last changed.
 *
 * While a request is in flight, this mount may change the name, which makes the reply outdated. An
 * inode's own timestamps reveal that, but a name that was removed or forgotten has no inode. So the
 * times of changes are kept in a hash table of fixed size. If two names share a slot, a change to
 * one makes a reply about the other look outdated, which costs only another request.
 */
#pragma once

#include "ns_state.h"

/* Return: the table, to be released with free(); or NULL. */
struct name_change *name_changes_create(void);

/* This mount has just made or removed @name. That also updates the directory's mtime. */
void name_changes_record_locked(struct ns *ns, struct inode *dir, const char *name, bool removed)
	REQUIRES(ns_lock);

/* Treat every reply about @name that was asked for before @until as outdated. */
void name_changes_outdate_locked(struct ns *ns, struct inode *dir, const char *name, int64_t until)
	REQUIRES(ns_lock);

/* Whether a reply about @name that was asked for at @asked_at may be outdated. */
bool name_changed_since_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at)
	REQUIRES(ns_lock);

/* The same for the name of @inode, and for that of each directory above it. */
bool path_changed_since_locked(struct ns *ns, struct inode *inode, int64_t asked_at)
	REQUIRES(ns_lock);

/*
 * Whether this mount has removed @name since @time. Returns false if a later change has overwritten
 * the name's slot in the table.
 */
bool name_removed_since_locked(struct ns *ns, struct inode *dir, const char *name, int64_t time)
	REQUIRES(ns_lock);
