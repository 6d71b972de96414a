/*
 * file_ops.h: wrappers for system calls on files and directories. None follows a symbolic link.
 *
 * Errors: they return a descriptor or 0 on success, and a negative errno on failure.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "common/scoped_fd.h"

/* Open a directory. Return: -ENOTDIR if @name is anything else, even a link to a directory. */
int fs_open_dir(int dir, const char *name);

/* Open a regular file for reading. Return: -ENOENT if @name is anything else. */
int fs_open_file(int dir, const char *name, struct stat *st);

/* Whether an error from fs_open_dir() or fs_open_file() just means that there is no such entry. */
bool fs_absent(int errnum);

int fs_seek(int fd, off_t offset);
int fs_truncate(int fd, off_t size);
int fs_write(int fd, const void *data, size_t len);

/*
 * Copy the @len bytes at @offset in @from to the current position of @to, inside the kernel.
 * Return: -ENODATA if @from is too short.
 */
int fs_append(int to, int from, off_t offset, size_t len);

/* Called for each entry except "." and "..", with its DT_ type. Any result but 0 ends the scan. */
typedef int (*fs_visit_fn)(void *ctx, int dir, const char *name, unsigned type);

/* Call @visit for the entries of @dir. Return: 0, a negative errno, or @visit's nonzero result. */
int fs_scan(int dir, fs_visit_fn visit, void *ctx);

/* Recursively remove everything in @dir, but not @dir itself. */
int fs_clear(int dir);
