/*
 * create_run.h: telling when a program is creating many files, as tar and "cp -r" do.
 *
 * A create run is a series of new names with no long pause between them. During a long run, a
 * recent listing is trusted to show that a name is free; see lookup/create_check.h.
 *
 * This does no I/O, reads no clock and takes no lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct is an empty run. */
struct create_run {
	unsigned length; /* it stops growing once the run is long */
	int64_t last_at;
};

void create_run_extend(struct create_run *run, int64_t now);
bool create_run_is_long(const struct create_run *run, int64_t now);

/* Return: a run that is long already, for a directory that was made at @time during a long run. */
struct create_run create_run_inherited(int64_t time);

/* The last name that a lookup in a directory asked the store about, and found absent. */
struct lookup_miss {
	uint64_t name_hash;
	int64_t asked_at, answered_at;
};

struct lookup_miss lookup_miss_of(const char *name, int64_t asked_at, int64_t now);

/*
 * The kernel looks a name up just before it creates it, so the creation need not ask the store
 * again whether the name is free. Return: when the store was asked, if @miss is of @name and was
 * answered a moment ago; or else 0.
 */
int64_t lookup_miss_just_now(const struct lookup_miss *miss, const char *name, int64_t now);
