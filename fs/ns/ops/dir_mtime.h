/*
 * dir_mtime.h: moving a directory's mtime when a listing shows that another client has added or
 * removed a name. The time is kept only in this mount's memory (inode/dir_names.h).
 *
 * Threading: any thread, without the namespace's lock.
 * Blocking:  nothing here blocks.
 */
#pragma once

#include "ns/inode/dir_names.h"

/* The names that one listing has shown so far. */
struct listing_digest {
	struct name_digest names;
	int64_t asked_at; /* its first page; the caller sets this and @pages */
	unsigned pages;
	unsigned own_changes; /* as in struct dir_names, when it began */
};

/* Call this before the first name is added to @out. */
void dir_mtime_begin_listing(struct ns *ns, struct inode *dir, struct listing_digest *out);

/* A page has been added to @listing. @is_last says that there are no more. */
void dir_mtime_note_page(struct ns *ns, struct inode *dir, const struct listing_digest *listing,
			 bool is_last);
