/*
 * dir_spool.h: turning the keys of a listing into the names in a directory handle's spool. Only
 * readdir.c uses this.
 *
 * One name can have up to three keys, which need not be adjacent in the listing: "a", "a/" and
 * "a_$folder$". Of those that exist, only the key that sorts last is spooled, so a directory hides
 * a file of the same name. If a later key of the same name could be on the next page, the decision
 * about the earlier key waits for that page.
 *
 * Threading: one thread at a time for each handle, without the namespace's lock.
 * Blocking:  the spool may spill to disk.
 */
#pragma once

#include <dirent.h>

#include "cache/name_spool.h"
#include "dir_mtime.h"
#include "ns/inode/key.h"
#include "ns/inode/ns_state.h"

/* The type of a spooled name, as one letter: TAG_UNKNOWN plus its d_type. */
enum type_tag {
	TAG_UNKNOWN = 'a', /* any kind of file, or a marker in the old style */
	TAG_FILE = TAG_UNKNOWN + DT_REG,
	TAG_DIR = TAG_UNKNOWN + DT_DIR
};

struct ns_dir {
	struct inode *inode;
	pid_t thread; /* that has opened it */
	struct name_spool spool;
	int64_t started_at; /* when the first page was requested, or 0 */
	struct listing_digest digest;
	bool at_end;
	int error; /* a name could not be spooled, so every read fails until a rewind */

	/* The names of the unsaved entries, sorted. readdir returns these first. */
	struct fields unsaved;
	struct fields deferred; /* keys that wait for the next page, each with its tag */
	struct ns_key key;	/* the directory's key when the last page was requested */
	char *cursor;		/* the store's cursor for the next page */
	char *last_name;	/* the last entry that the store has listed so far */

	struct dir_listing ahead; /* holds the next page while the program reads this one */
	/* That page has been requested. If that did not pay, this stays set, and no more are. */
	bool asked_ahead;
	struct ns_dir *prev, *next;
};

/* Call this before asking for the first page, so that a file committed meanwhile is not missed. */
void dir_spool_add_unsaved(struct ns *ns, struct ns_dir *handle);

/* A failure is left in @handle->error. */
void dir_spool_add_page(struct ns *ns, struct ns_dir *handle, struct listing_page *page);
