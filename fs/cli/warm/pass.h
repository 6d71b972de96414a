/*
 * pass.h: one pass over a list of files, to fetch them into the disk cache or to check that they
 * are there. Several files are handled at once, and so are several chunks of a large file.
 *
 * Threading: one thread at a time. The pass logs its own failures.
 */
#pragma once

#include <sys/types.h>

#include "cache/file.h"
#include "cli/progress_bar.h"
#include "file_list.h"

struct warm_pass {
	int mount; /* any descriptor on the mount */
	dev_t dev;
	enum file_warm_mode mode;
	bool quiet;	      /* do not log failures, because another pass logs the same ones */
	struct fields *links; /* if set, it gets the paths of the files that turn out to be links */
	struct progress_bar bar;

	/* The results, which start at zero, and add up over all runs. */
	uint64_t done;	  /* bytes fetched, or found in the cache */
	uint64_t missing; /* bytes that the check did not find */
	uint64_t files;	  /* not counting those in @links */
	bool failed;	  /* some file could not be read */
	bool full;	  /* the cache had no room, which ended the pass */
};

/* Go through @list from @start to its end. The progress bar is erased afterwards. */
void warm_pass_run(struct warm_pass *pass, struct file_list *list, off_t start);
