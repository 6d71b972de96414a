/*
 * walk_plan.h: telling when a program walks a tree, and how far to list ahead of it.
 *
 * A "step" is the reading of a directory soon after its parent, or another directory below that
 * parent, was read. So a single "ls" is no walk. Each step earns credit for two pages, which bounds
 * what is wasted on a walk that stops or skips directories.
 *
 * This does no I/O and reads no clock. walk_prefetch.c sends the requests.
 */
#pragma once

#include "listing_page.h"

enum {
	WALK_LEVELS_MAX = 32,
	WALK_WINDOW_MAX = 32, /* directories */
};

/* A directory that is being read, and then those above it, the nearest first. */
struct walk_path {
	bool needs_proof; /* list nothing ahead until the walk has taken several steps */
	unsigned count;
	struct walk_level {
		struct dir_listing *listing;
		const char *name; /* the directory's name in the next level */
	} levels[WALK_LEVELS_MAX];
};

struct walk_plan {
	unsigned top;	 /* the level of the path at which the walk began */
	unsigned window; /* how many of the next directories should be listed by now */
};

/*
 * Record that the first directory of @path has been read. A prefetched page is useless once it is
 * older than @lifetime, so a slow walk gets a small window.
 */
struct walk_plan walk_plan_step_locked(const struct walk_path *path, int64_t lifetime, int64_t now)
	REQUIRES(listing_lock);

/*
 * The walk whose top is @top has read @page. Return: whether to list ahead with metadata, which is
 * three times the work for MinIO.
 */
bool walk_plan_wants_meta_locked(const struct listing_cache *listings, struct walk_state *top,
				 const struct listing_page *page, int64_t now)
	REQUIRES(listing_lock);
