/*
 * nth.h: running a scenario again and again, with its Nth allocation, request or disk write
 * failing, for every N until there is no Nth; and then again, with all from the Nth on failing.
 *
 * Each run has an empty bucket and a new cache. The scenario sets its scene, does its work between
 * nth_begin() and nth_end(), checks the outcome, and does the work once more. After that the cache
 * must hold nothing, and no upload or descriptor may be left. LeakSanitizer sees to the heap.
 */
#pragma once

#include "unit.h"

#include <glob.h>

#include "cache/cache.h"
#include "memstore.h"

enum nth_fault {
	NTH_ALLOCATION, /* or the start of a thread */
	NTH_LOST_REQUEST,
	NTH_LOST_REPLY,
	NTH_REPEATED_REQUEST,
	NTH_REPEATED_THEN_LOST, /* the request after the one that is repeated is lost */
	NTH_DISK_ERROR,
	NTH_DISK_FULL,
	NTH_FAULTS
};

#define NTH_PART (64 * KIB) /* the least that is ever fetched */

struct nth_scenario { /* to be embedded in what it takes to run it */
	const char *name;
	void (*run)(const struct nth_scenario *scenario);
	uint64_t
		part_size; /* 0 for NTH_PART. The pool is the smallest for it, unless @mem is set */
	uint64_t mem;
	bool cache_dir;
};

extern struct memstore bucket;
extern struct cache *cache;

/* Run the scenarios that argv[1] matches, or all. They lie @size bytes apart. */
int nth_main(int argc, char **argv, const struct nth_scenario *first, size_t count, size_t size);

void nth_begin(void);
void nth_end(void);

/* Whether this run's fault has struck; and whether it is of that kind as well. */
bool nth_struck(void);
bool nth_struck_by(enum nth_fault fault);
bool nth_left_doubt(void); /* a request may have taken effect unseen */

/* Nothing has struck from now on: what follows has to succeed. */
void nth_recover(void);

/* Return: @result, which is 0 or else an error that the fault explains. */
#define nth_check(result) nth_check_at(result, __FILE__, __LINE__)
int nth_check_at(int result, const char *file, int line);

struct cache_config nth_cache_config(void); /* that @cache was made with */

/* In the run's directory, which is TMPDIR and the cache_dir. The result is for globfree(). */
glob_t nth_find_files(const char *pattern);

/* nth_faults.c */

struct nth_plan {
	enum nth_fault fault;
	unsigned nth;
	bool onward;
};

void nth_arm(struct nth_plan plan); /* which does not begin it */
bool nth_was_reached(void);
enum memstore_mishap nth_mishap(void);
void nth_spare(bool spared); /* this thread's calls, until as many calls with false */
void nth_skip_time(int64_t span);
extern char nth_log[16 * KIB]; /* since nth_arm() */
