/*
 * unsaved.h: files for the user, of changes that could not be stored. They are never evicted or
 * deleted, and take their room from the budget for as long as they are there.
 *
 * Threading: one thread for each file.
 */
#pragma once

#include <limits.h>

#include "home.h"

struct unsaved {
	char path[PATH_MAX]; /* less the suffix */
	bool named;	     /* the data is there, even if its note could not be written */

	/* Private. */
	struct disk *disk;
	int dir, temp_dir;
	struct temp data;
	uint64_t claimed, reached;
};

#define UNSAVED_DATA ".data"
#define UNSAVED_NOTE ".txt"

/* Begin a sparse file of @size bytes. */
int unsaved_begin(struct disk *disk, uint64_t size, struct unsaved *out);

/* In rising order. -ENOSPC: the budget or the disk is full. */
int unsaved_write(struct unsaved *unsaved, struct range range, const char *data);

/* Flush the file to disk, and give it its name, with @note beside it. Either way it has ended. */
int unsaved_end(struct unsaved *unsaved, const struct strbuf *note);

/* With the ledger's lock: bring its figure for these files up to date. */
void unsaved_recount(struct disk *disk);
