/*
 * top_table.h: finding the busiest of any number of paths or processes, in bounded memory.
 *
 * When the table is full, its less busy half is dropped. A key that comes back starts from zero, so
 * a row may count too little, but never too much.
 *
 * Threading: one thread at a time.
 * Blocking:  nothing sleeps.
 */
#pragma once

#include "base/hash.h"
#include "control/ioctl.h"
#include "process/identity.h"

#define TOP_TABLE_ROWS 512

struct top_usage {
	uint64_t of[TOP_MEASURES];
};

struct top_row {
	struct top_usage usage;
	uint64_t rank; /* the measure by which the table is ordered */

	/* For the caller's use, in a table of processes. They start as zero. */
	struct process_identity process;
	uid_t uid;

	UT_hash_handle hh;
	char key[]; /* followed by a NUL */
};

/* To initialise a table, zero it and set @order. */
struct top_table {
	enum top_measure order;
	struct top_row *rows; /* linked by @hh.next */
};

void top_usage_add(struct top_usage *to, const struct top_usage *more);

/* Add @usage to the row of a key. Return: that row, valid until the next call; or NULL. */
struct top_row *top_table_add(struct top_table *table, const void *key, size_t key_len,
			      const struct top_usage *usage);

/* Keep only the @count busiest rows, and put the busiest first. */
void top_table_keep(struct top_table *table, unsigned count);

void top_table_free(struct top_table *table);
