/*
 * kept_writer.h: writes the two files of a kept change (cache/kept.h), which is a change that could
 * not be stored: a sparse file with the data, and a text manifest that describes it.
 *
 * Call kept_writer_begin(), then kept_writer_write() for each range, kept_writer_link(), and
 * finally kept_writer_end(). The space that the files take counts against cache_size.
 *
 * Threading: one thread at a time for each writer.
 */
#pragma once

#include <limits.h>

#include "temp_file.h"

struct kept_writer {
	char path[PATH_MAX]; /* the path of both files, without their suffixes */
	bool named;	     /* kept_writer_link() has succeeded */

	/* Private to kept_writer.c. */
	struct disk *disk;
	int dir, temp_dir;
	struct temp_file data;
	/*
	 * @reserved is the disk space reserved so far, in bytes. @reserved_end is the end offset of
	 * the last write, rounded up to an allocation unit.
	 */
	uint64_t reserved, reserved_end;
};

/* Create a sparse data file of @size bytes, which has no name yet, and lock it. */
int kept_writer_begin(struct disk *disk, uint64_t size, struct kept_writer *out);

/*
 * Write @data at @range of the data file. Within each upload part, ranges must come in ascending
 * order, so that a disk block that two of them share is reserved only once. -ENOSPC: cache_size or
 * the disk is full.
 */
int kept_writer_write(struct kept_writer *writer, struct range range, const char *data);

/* The data file's descriptor, for reading back what has been written. */
static inline int kept_writer_fd(const struct kept_writer *writer)
{
	return writer->data.file.fd;
}

/* Flush the data file to disk, and give it its name. */
int kept_writer_link(struct kept_writer *writer);

/*
 * Release the writer. If the data file was given its name, return its descriptor, which holds the
 * lock and which the caller must close. Otherwise discard the file and return -1.
 */
int kept_writer_end(struct kept_writer *writer);

/*
 * Write @text as the manifest of the kept change at @path, replacing any earlier manifest, and
 * flush it to disk.
 */
int kept_writer_write_manifest(struct disk *disk, const char *path, const struct strbuf *text);
