/*
 * temp_file.h: files that get their final name only when they are complete, so that nobody ever
 * sees one half written.
 *
 * They are made with O_TMPFILE. On a filesystem that lacks it they have a random temporary name,
 * and cache_dir_remove_temp_files() cleans up after a crash.
 *
 * Threading: any thread.
 */
#pragma once

#include "cache_dir.h"
#include "io_file.h"

struct temp_file {
	struct io_file file;
	struct cache_name name; /* the temporary name, or "" if there is none */
};

int temp_file_create(int dir, struct temp_file *out);

/* Link @temp, which was created in @dir, under its final name. -EEXIST: that name is taken. */
int temp_file_link(int dir, const struct temp_file *temp, int to_dir, const char *to_name);

/* Remove the temporary name, if there is one. The caller still has to close the file. */
void temp_file_unlink(int dir, struct temp_file *temp);
