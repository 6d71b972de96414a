/*
 * rename_order.h: the order in which a directory's rename shows its files under the new name.
 *
 * A checkpoint ends with a marker that says it is complete, so files go in the order in which they
 * were written. No one clock tells that order:
 *
 * - The store's times count for all nodes alike, and a program cannot set them. They come first.
 *   But they are whole seconds, and a chmod or a queued commit makes a file look newer.
 * - Within a second, the writers' own clocks decide, as far as the metadata has them. Failing
 *   that, the smaller file is taken to be the later.
 * - The files that this mount has written keep their true order, whatever the store's times say.
 *
 * Copies start in that order, but run in parallel. So a file that may be a marker also waits for
 * the earlier ones to arrive.
 *
 * This does no I/O, reads no clock and takes no lock.
 */
#pragma once

#include "cache/meta.h"

struct ordered_file {
	const char *name; /* relative to the directory; borrowed */
	uint64_t size;
	time_t stored; /* the store's time; 0 for a directory's marker, which is to come first */
	struct timespec written; /* by its writer's clock; zero if that is not known */
	bool listed;		 /* the store has an object under the name */
	bool own;		 /* the writer was this mount */

	/* It waits for the earlier files whose names start with its first @scope bytes. */
	bool waits;
	size_t scope;
};

/* The time at which an object with @attrs was written; or zero. An mtime may have been set. */
struct timespec rename_order_time_of(const struct attrs *attrs);

/* Sort @files, the oldest first. This may raise their @stored. */
void rename_order_sort(struct ordered_file **files, size_t count);

/*
 * Whether the store's times cannot tell if the file @at is the last of the sorted @files, or the
 * last of its directory.
 */
bool rename_order_is_tied_for_last(struct ordered_file *const *files, size_t at, size_t count);

/*
 * Set @waits and @scope in the sorted @files. The last file of each directory waits for all below
 * that directory. The very last one, and small ones just before it, wait for all. The time that
 * this takes grows with the square of @count.
 */
void rename_order_choose_waits(struct ordered_file *const *files, size_t count);
