/*
 * object_prefetch.h: fetching the whole of a small object before anybody has opened it.
 *
 * The result is ordinary clean data in the cache, so it may be evicted before a file takes it over.
 *
 * Ownership: a prefetch and its key belong to the caller, and must stay valid until done().
 * Threading: any thread. done() runs like the done() of a store request, and so must not sleep.
 * Blocking:  object_prefetch_start() may sleep, but only for the disk. object_fetch_newest() waits
 *            for memory and the store.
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
 * Fetch whichever version @prefetch->key holds, and wait for it. One request brings the ETag, the
 * metadata and the data, so this succeeds however often the object is replaced. It fills in
 * @prefetch->object and the results, and does not call done().
 *
 * Return: 0; -EFBIG if the object is larger than FILE_WHOLE_MAX; or another error, which has not
 * been logged.
 */
int object_fetch_newest(struct cache *cache, struct object_prefetch *prefetch);

/*
 * The first function gives @pages to @file, if both are of the same version of the object. The
 * second just frees them. Both take ownership of @pages, which may be NULL.
 */
void object_prefetch_hand_over(struct version *pages, struct file *file);
void object_prefetch_discard(struct version *pages);
