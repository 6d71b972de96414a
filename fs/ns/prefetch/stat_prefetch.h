/*
 * stat_prefetch.h: prefetching attributes and small files for a program that walks a directory.
 *
 * A listing has no modes or owners, so "ls -l" or tar would wait for one round trip per entry.
 * Instead, each access sends requests for the entries that are likely to follow: a HEAD, or for a
 * small file that is expected to be read, a GET, which brings the attributes too. The replies are
 * kept with the listing's page until they are taken.
 *
 * Threading: any thread.
 * Blocking:  the two "take" functions wait for a request that is in flight for their own entry.
 */
#pragma once

#include "listing_page.h"

enum stat_target {
	STAT_DIR,
	STAT_FILE,
	STAT_UNOPENED_FILE /* its data is not in memory, though it may be in the disk cache */
};

/*
 * Note that a program needs the attributes of @name, and prefetch what is likely to follow.
 * Return: whether a prefetched reply for @name is in *@out. Its result is then 0 or -ENOENT.
 */
bool stat_prefetch_take_head(struct listing_cache *listings, struct dir_listing *listing,
			     const char *name, enum stat_target target, struct head_result *out);

/*
 * Note that a program opens @name for reading, and prefetch what is likely to follow. *@data gets
 * the file's prefetched data, or NULL. Return: whether the attributes that came with the data are
 * in *@head.
 */
bool stat_prefetch_take_data(struct listing_cache *listings, struct dir_listing *listing,
			     const char *name, struct version **data, struct head_result *head);

/* A program has read a small file of @size bytes in this directory, and the file was not cached. */
void stat_prefetch_note_read(struct listing_cache *listings, struct dir_listing *listing,
			     uint64_t size);

/* Move the reply of the HEAD @req, which was sent at @asked_at, to @out. */
void head_from_reply(struct store_req *req, int64_t asked_at, struct head_result *out);
