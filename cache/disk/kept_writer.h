/*
 * kept_writer.h: writing the files of changes that could not be stored, which cache/kept.h reads.
 * They take their room from the budget for as long as they are there.
 *
 * Threading: one thread for each file.
 */
#pragma once

#include <glob.h>
#include <limits.h>

#include "cache_dir.h"

struct kept_writer {
	char path[PATH_MAX]; /* less the suffix */
	bool named;	     /* the data is there, even if its note could not be written */

	/* Private. */
	struct disk *disk;
	int dir, temp_dir;
	struct temp_file data;
	uint64_t claimed, reached;
};

/* Begin a sparse file of @size bytes. */
int kept_writer_begin(struct disk *disk, uint64_t size, struct kept_writer *out);

/* In rising order within each part. -ENOSPC: the budget or the disk is full. */
int kept_writer_write(struct kept_writer *unsaved, struct range range, const char *data);

/* Flush the data to disk, and give it its name. */
int kept_writer_link(struct kept_writer *unsaved);

/* Return: a descriptor of the data that holds its lock, if it has been named; or -1. */
int kept_writer_end(struct kept_writer *unsaved);

/* Put @text beside the data at @path, in the place of any note that is there, and flush it. */
int kept_writer_write_note(struct disk *disk, const char *path, const struct strbuf *text);

/* Flush the directory that @path is in. */
void kept_dir_sync(const char *path);

/* What matches @pattern in @owner's directories under @place. Call globfree() in any case. */
int kept_dir_find(const char *place, uid_t owner, const char *pattern, glob_t *out);

/* @bytes of these files have been removed. */
void kept_dir_subtract_usage(struct disk *disk, uint64_t bytes);

/* With the ledger's lock: bring its figure for these files up to date. */
void kept_dir_recount(struct disk *disk);
