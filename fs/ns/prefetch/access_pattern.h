/*
 * access_pattern.h: predicting which entries of a directory a program will access next, and
 * whether it will read them.
 *
 * An access is a stat or an open. Two orders are recognised. Most programs take the entries in the
 * order of the listing. cp sorts them by inode number, and so do find, du and rm in a large
 * directory. For accesses in any other order, nothing is predicted.
 *
 * These functions do no I/O and read no clock. The entries that they are given must be on pages
 * that are still cached.
 */
#pragma once

#include "listing_page.h"

enum {
	PREFETCH_DEPTH_MAX = 64, /* entries */

	/* The most prefetch requests for one access. This bounds the cost of a wrong guess. */
	REQUESTS_PER_ACCESS = 8,
};

/* The entries that are likely to be accessed next, the nearest first. */
struct prefetch_window {
	size_t count;
	unsigned requests_max; /* how many of them may be requested now */
	struct entry_ref entries[PREFETCH_DEPTH_MAX];
};

void pattern_note_access_locked(struct listing_cache *listings, struct entry_ref accessed,
				int64_t now) REQUIRES(listing_lock);

/* A program has read a small file of @size bytes in this directory, and the file was not cached. */
void pattern_note_read_locked(struct listing_cache *listings, struct dir_listing *listing,
			      uint64_t size, int64_t now) REQUIRES(listing_lock);

/* Whether the program's current pass over the directory has already accessed this entry. */
bool pattern_has_passed_locked(struct entry_ref ref, int64_t now) REQUIRES(listing_lock);

/* Whether the program goes on to read the files that it accesses, and finds them uncached. */
bool pattern_is_reading_locked(const struct dir_listing *listing) REQUIRES(listing_lock);

/*
 * The same for the mount as a whole. A program that takes its files from many directories at random
 * may visit each too seldom for that directory's own pattern to tell.
 */
bool pattern_mount_is_reading_locked(const struct listing_cache *listings, int64_t now)
	REQUIRES(listing_lock);

/* Whether this entry is a small file, like those that the program has read. */
bool pattern_is_like_those_read_locked(struct entry_ref ref) REQUIRES(listing_lock);

/* Whether the entry before this one has just been accessed. */
bool pattern_follows_previous_locked(struct entry_ref ref, int64_t now) REQUIRES(listing_lock);

/* Whether the program is reading in this directory, and this entry is like those that it has read.
 */
bool pattern_will_read_locked(struct entry_ref ref) REQUIRES(listing_lock);

/* Predict what follows @accessed, which has just been given to pattern_note_access_locked(). */
void pattern_predict_locked(struct entry_ref accessed, struct prefetch_window *out)
	REQUIRES(listing_lock);
