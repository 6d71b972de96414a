/*
 * object_prefetch.h: fetching all of a small object that nobody has opened yet.
 *
 * Its pages are clean like any others, and may have gone again when a file comes to take them.
 *
 * Ownership: a prefetch and its key are the caller's, and stay put until done().
 * Threading: any thread. done() runs as that of a store request does.
 * Blocking:  only object_prefetch_start() may sleep, on the disk.
 */
#pragma once

#include "base/workq.h"
#include "cache/file.h"

struct version;

struct object_prefetch {
	const char *key;
	struct store_object
		object; /* of 1 to FILE_WHOLE_MAX bytes; the store may correct its time */
	void (*done)(struct object_prefetch *prefetch);

	/* For done() to take over. There are no pages if the store did not give that version. */
	struct version *pages;
	struct fields meta;

	struct work ended; /* private */
};

/* How many bytes one reader should have prefetched at a time. */
uint64_t object_prefetch_window(const struct cache *cache);

/* Return: false, and done() does not run, if memory is short or the disk cache has the object. */
bool object_prefetch_start(struct cache *cache, struct object_prefetch *prefetch);

/* Both use up @pages, which may be NULL. A file of another version has no use for them. */
void object_prefetch_hand_over(struct version *pages, struct file *file);
void object_prefetch_discard(struct version *pages);
