/*
 * tree_walk.h: measuring, fetching or checking every file under some paths, in parallel.
 *
 * Several files are handled at once, and so are several chunks of a large file. The walk follows no
 * symlinks, and stays on one filesystem. It keeps no list of the files, so a large tree costs no
 * more memory than a small one.
 */
#pragma once

#include "cli/progress_bar.h"
#include "paths.h"

enum walk_action {
	WALK_MEASURE, /* add up the sizes */
	WALK_FETCH,   /* fetch the data into the disk cache */
	WALK_CHECK,   /* count how much of it the disk cache has */
};

struct tree_walk {
	enum walk_action action;
	bool quiet; /* do not log failures, because another walk logs the same ones */
	struct progress_bar bar;

	/* The results, which start at zero. */
	uint64_t done;	  /* bytes measured, fetched, or found in the cache */
	uint64_t missing; /* bytes that the check did not find */
	bool failed;	  /* some file or directory could not be read */
	bool full;	  /* the cache had no room, which ended the walk */
};

/* All of @paths must be on one s3rdmafs mount. The progress bar is erased at the end. */
void tree_walk_run(struct tree_walk *walk, const struct warm_paths *paths);
