/*
 * tree_walk.h: one visit to every file under some roots: many files at a time, and many steps of
 * each.
 *
 * It follows no symlink and stays on the roots' filesystem. It keeps no list of the files.
 */
#pragma once

#include "cli/progress_bar.h"
#include "paths.h"

enum walk_action {
	WALK_MEASURE,
	WALK_FETCH,
	WALK_CHECK,
};

struct tree_walk {
	enum walk_action action;
	bool quiet; /* failures are not logged, since another pass has done or will do that */
	struct progress_bar bar;

	/* The results, which start at zero. */
	uint64_t done;	  /* bytes measured, fetched, or found in the cache */
	uint64_t missing; /* bytes that the check did not find */
	bool failed;	  /* some file or directory did */
	bool full;	  /* the cache had no room, which ended the pass */
};

/* @paths are on one s3rdmafs mount. The bar is hidden afterwards. */
void tree_walk_run(struct tree_walk *walk, const struct warm_paths *paths);
