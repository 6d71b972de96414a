/*
 * dir_names.h: a digest of the names in a directory, which tells whether a listing has changed.
 *
 * The store keeps no time for a directory's entries, so the mount moves a directory's mtime when it
 * sees that they have changed (ops/dir_mtime.h). The digest is a sum of hashes. So this mount can
 * count its own changes in it, and only those of other clients show as a difference.
 *
 * When the kernel forgets a directory, its digest and its mtime are saved for its next lookup. Up
 * to files_max are saved, and the oldest go first.
 *
 * Ownership: a directory's inode owns its struct dir_names, which is made when first needed. If
 *            memory is short there is none, and a change may go unnoticed.
 * Threading: any thread, with the namespace's lock.
 * Blocking:  nothing here blocks.
 */
#pragma once

#include "ns_state.h"

struct name_digest {
	uint64_t sum, count;
};

/* All fields are under the namespace's lock. */
struct dir_names {
	struct name_digest digest;
	int64_t listed_at;    /* when the listing behind @digest was asked for; 0 if it has none */
	int64_t differed_at;  /* when a listing last replaced @digest by another */
	unsigned own_changes; /* how many names this mount has added or removed */

	/* A program has listed it by one page. So a stat lists it again, once that is due. */
	bool watched;
	int64_t checked_at, check_after; /* it is due @check_after past @checked_at */

	/* Another client has set the mtime, and no program has seen that yet. */
	bool mtime_was_set;

	/* What the inode had when it was forgotten. */
	struct timespec modified_at, marker_mtime;
	bool knows_marker;
	uint64_t key_number;
	UT_hash_handle hh;
};

/* Add @name to @digest; or, if @sign is -1, take it out. */
void name_digest_add(struct name_digest *digest, const char *name, int sign);

/* Return: the directory's record, which is made if need be; or NULL. */
struct dir_names *dir_names_get_locked(struct inode *dir) REQUIRES(ns_lock);

/* This mount has just made @dir, which is empty. */
void dir_names_note_new_locked(struct inode *dir) REQUIRES(ns_lock);

/* This mount has just made or removed @name. That moves the mtime. */
void dir_names_note_change_locked(struct inode *dir, const char *name, bool removed)
	REQUIRES(ns_lock);

/*
 * The marker of @dir has been read, and has @meta and the Last-Modified @stored. Call this before
 * the inode takes them. If another client has set the mtime, that is shown from here on.
 */
void dir_names_note_marker_locked(struct inode *dir, const struct fields *meta, time_t stored)
	REQUIRES(ns_lock);

/* How much longer the mtime may be shown without a look at the listing. */
int64_t dir_names_ttl_locked(const struct ns *ns, const struct inode *dir) REQUIRES(ns_lock);

/* The attached @dir is about to be freed; or it has just been made, for the prefix @key. */
void dir_names_save_locked(struct ns *ns, struct inode *dir) REQUIRES(ns_lock);
void dir_names_restore_locked(struct ns *ns, struct inode *dir, const char *key) REQUIRES(ns_lock);

void dir_names_fini(struct ns *ns);
