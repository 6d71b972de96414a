/*
 * tree_walk.h: one visit to every file under some roots: many files at a time, and many steps of
 * each.
 *
 * It follows no symlink and stays on the roots' filesystem. It keeps no list of the files.
 */
#pragma once

#include "cli/progress_bar.h"
#include "paths.h"

enum pass_kind {
	PASS_MEASURE,
	PASS_FETCH,
	PASS_CHECK,
};

struct pass {
	enum pass_kind kind;
	bool quiet; /* failures are not logged, since another pass has done or will do that */
	struct bar bar;

	/* The results, which start at zero. */
	uint64_t done;	  /* bytes measured, fetched, or found in the cache */
	uint64_t missing; /* bytes that the check did not find */
	bool failed;	  /* some file or directory did */
	bool full;	  /* the cache had no room, which ended the pass */
};

/* @roots are on one s3rdmafs mount. The bar is hidden afterwards. */
void pass_run(struct pass *pass, const struct roots *roots);
