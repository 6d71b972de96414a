/*
 * object_prefetch.h: fetching the whole of a small object before anybody has opened it.
 *
 * The result is ordinary clean data in the cache, so it may be evicted before a file takes it over.
 *
 * Ownership: a prefetch and its key belong to the caller, and must stay valid until done().
 * Threading: any thread. done() runs like the done() of a store request, and so must not sleep.
 * Blocking:  only object_prefetch_start() may sleep, and only for the disk.
 */
#pragma once

#include "base/workq.h"
#include "cache/file.h"

struct version;

struct object_prefetch {
	const char *key;
	struct store_object object; /* 1 to FILE_WHOLE_MAX bytes; the GET may update its mtime */
	void (*done)(struct object_prefetch *prefetch);

	/*
	 * The results. done() takes ownership of them. @pages is NULL if that version of the object
	 * could not be fetched.
	 */
	struct version *pages;
	struct fields meta;

	struct work ended; /* private */
};

/* How many bytes one reader should have prefetched at a time. */
uint64_t object_prefetch_window(const struct cache *cache);

/* Return: false, and done() does not run, if memory is short or the disk cache has the object. */
bool object_prefetch_start(struct cache *cache, struct object_prefetch *prefetch);

/*
 * The first function gives @pages to @file, if both are of the same version of the object. The
 * second just frees them. Both take ownership of @pages, which may be NULL.
 */
void object_prefetch_hand_over(struct version *pages, struct file *file);
void object_prefetch_discard(struct version *pages);
