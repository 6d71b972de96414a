/*
 * nth.h: fault injection. A scenario is run again and again, with its Nth allocation, request or
 * disk write failing, for N = 1, 2, ... until it makes fewer than N such calls. Then the same is
 * done with every call from the Nth on failing.
 *
 * Each run starts with an empty bucket and a new cache. The scenario prepares its data, does its
 * work between nth_begin() and nth_end(), checks the outcome, and does the work once more without
 * faults. After that the cache must be empty, and no upload or descriptor may be left open.
 * LeakSanitizer checks the heap.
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

#define NTH_PART (64 * KIB) /* the smallest size that is ever fetched */

/* A test embeds this in a struct that has the rest of its scenario. */
struct nth_scenario {
	const char *name;
	void (*run)(const struct nth_scenario *scenario);
	uint64_t part_size; /* 0 for NTH_PART */
	uint64_t mem;	    /* 0 for the smallest pool that the part size allows */
	bool cache_dir;
};

extern struct memstore bucket;
extern struct cache *cache;

/*
 * Run the scenarios whose names match argv[1], or else all. They are an array of @count structs of
 * @size bytes, each with a struct nth_scenario embedded.
 */
int nth_main(int argc, char **argv, const struct nth_scenario *first, size_t count, size_t size);

/* Faults are injected only between these two calls. */
void nth_begin(void);
void nth_end(void);

/* Whether this run's fault has been injected yet; and whether it has, and is of the kind @fault. */
bool nth_injected(void);
bool nth_injected_kind(enum nth_fault fault);
bool nth_left_doubt(void); /* a request that failed may have taken effect */

/* Stop injecting faults, and forget those so far, so that any later error fails the test. */
void nth_recover(void);

/*
 * Fail the test unless @result is 0, or an error that the injected fault explains. Return: @result.
 */
#define nth_check(result) nth_check_at(result, __FILE__, __LINE__)
int nth_check_at(int result, const char *file, int line);

struct cache_config nth_cache_config(void); /* the configuration of @cache */

/*
 * Find files in the run's directory, which is TMPDIR and the cache_dir. Call globfree() afterwards.
 */
glob_t nth_find_files(const char *pattern);

/* The rest is in nth_faults.c. */

struct nth_plan {
	enum nth_fault fault;
	unsigned nth;
	bool onward; /* all later calls fail too */
};

/* Choose the fault for the next run. Nothing is injected before nth_begin(). */
void nth_arm(struct nth_plan plan);
bool nth_was_reached(void); /* whether this run has got as far as the Nth call */
enum memstore_fault nth_store_fault(void);

/* Exempt this thread's calls from faults, or end that. Calls nest. */
void nth_exempt_thread(bool spared);

void nth_skip_time(int64_t span); /* advances clock_now() */
extern char nth_log[16 * KIB];	  /* what has been logged since nth_arm() */
