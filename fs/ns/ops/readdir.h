/*
 * readdir.h: reading a directory. Its unsaved entries come first, and then the store's pages, each
 * fetched when it is needed.
 *
 * A handle appends each name, prefixed by a type tag, to its name spool (an append-only list that
 * spills to disk). A directory position is an offset into that spool. So seekdir() works whatever
 * has happened to the directory since.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* Whether a name in @dir may have changed, or a file in it been committed, since @page. */
bool readdir_page_is_outdated_locked(const struct path_pin *dir, const struct listing_page *page)
	REQUIRES(ns_lock);

/*
 * Move the mtime of @dir if its first page shows a change, as reading the directory would. Return:
 * false if @page is outdated.
 */
bool readdir_compare_first_page(struct ns *ns, struct inode *dir, struct listing_page *page);

/* At shutdown, close the directory handles that the kernel has left open. */
void readdir_close_all(struct ns *ns);
