/*
 * tree_walk.h: finding the files under some paths, in parallel.
 *
 * The walk follows symbolic links, stays on one filesystem, and lists each file once. It takes
 * sizes and versions from the mount's listings, so that a file costs no request. A listing may not
 * show which small objects are links. Those are listed as files, and the caller passes back the
 * ones that turn out to be links.
 *
 * Threading: one thread at a time. The walk logs its own failures.
 */
#pragma once

#include <sys/types.h>

#include "base/fields.h"
#include "cli/progress_bar.h"
#include "file_list.h"

struct tree_walk {
	dev_t dev;
	struct file_list files;

	/* The results, which start at zero, and add up over all runs. */
	uint64_t bytes;
	bool failed;	    /* some file or directory could not be examined */
	bool skipped_links; /* some link leads to nothing on this filesystem */
	int list_error;	    /* @files is incomplete */

	void *seen; /* private: a tsearch(3) tree of the directories and the single files */
};

int tree_walk_init(struct tree_walk *walk, dev_t dev);
void tree_walk_fini(struct tree_walk *walk);

/* Add what is at and below each name in @paths. These must have no link before their last part. */
void tree_walk_run(struct tree_walk *walk, const struct fields *paths);
