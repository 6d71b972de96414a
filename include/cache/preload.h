/*
 * preload.h: fetching all of a small object that nobody has opened yet.
 *
 * Its pages are clean like any others, and may have gone again when a file comes to take them.
 *
 * Ownership: a preload and its key are the caller's, and stay put until done().
 * Threading: any thread. done() runs as that of a store request does.
 * Blocking:  only preload_start() may sleep, on the disk.
 */
#pragma once

#include "base/workq.h"
#include "cache/file.h"

struct version;

struct preload {
	const char *key;
	struct store_object
		object; /* of 1 to FILE_WHOLE_MAX bytes; the store may correct its time */
	void (*done)(struct preload *preload);

	/* For done() to take over. There are no pages if the store did not give that version. */
	struct version *pages;
	struct fields meta;

	struct work ended; /* private */
};

/* How many bytes one reader should have preloaded at a time. */
uint64_t preload_window(const struct cache *cache);

/* Return: false, and done() does not run, if memory is short or the disk cache has the object. */
bool preload_start(struct cache *cache, struct preload *preload);

/* Both use up @pages, which may be NULL. A file of another version has no use for them. */
void preload_hand_over(struct version *pages, struct file *file);
void preload_discard(struct version *pages);
