/*
 * kept_writer.h: writing the files of changes that could not be stored, which cache/kept.h reads. They
 * take their room from the budget for as long as they are there.
 *
 * Threading: one thread for each file.
 */
#pragma once

#include <glob.h>
#include <limits.h>

#include "cache_dir.h"

struct unsaved {
	char path[PATH_MAX]; /* less the suffix */
	bool named;	     /* the data is there, even if its note could not be written */

	/* Private. */
	struct disk *disk;
	int dir, temp_dir;
	struct temp data;
	uint64_t claimed, reached;
};

/* Begin a sparse file of @size bytes. */
int unsaved_begin(struct disk *disk, uint64_t size, struct unsaved *out);

/* In rising order within each part. -ENOSPC: the budget or the disk is full. */
int unsaved_write(struct unsaved *unsaved, struct range range, const char *data);

/* Flush the data to disk, and give it its name. */
int unsaved_name(struct unsaved *unsaved);

/* Return: a descriptor of the data that holds its lock, if it has been named; or -1. */
int unsaved_end(struct unsaved *unsaved);

/* Put @text beside the data at @path, in the place of any note that is there, and flush it. */
int unsaved_write_note(struct disk *disk, const char *path, const struct strbuf *text);

/* Flush the directory that @path is in. */
void unsaved_sync_dir(const char *path);

/* What matches @pattern in @owner's directories under @place. Call globfree() in any case. */
int unsaved_find(const char *place, uid_t owner, const char *pattern, glob_t *out);

/* @bytes of these files have been removed. */
void unsaved_note_removal(struct disk *disk, uint64_t bytes);

/* With the ledger's lock: bring its figure for these files up to date. */
void unsaved_recount(struct disk *disk);
