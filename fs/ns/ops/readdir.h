/*
 * readdir.h: reading a directory. Its unsaved entries come first, and then the store's pages, each
 * fetched when it is needed.
 *
 * A handle appends each name to its name spool, after a tag for its type, and a directory position
 * is an offset into that spool. So seekdir() works whatever has happened to the directory since.
 *
 * One name can have up to three keys, which need not be adjacent in the listing: "a", "a/" and
 * "a_$folder$". Only the last that exists is spooled, so a directory hides a file of the same name.
 * If a later key of the same name could be on the next page, the key is deferred to that page.
 */
#pragma once

#include "ns/ns.h"

/* At shutdown, close the directory handles that the kernel has left open. */
void readdir_close_all(struct ns *ns);
