/*
 * fs.h: small steps on files and directories. None follows a symbolic link.
 * They return a descriptor or 0, or else a negative errno.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

static inline void fd_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Close the descriptor, unless it is negative, at the end of the scope. */
#define SCOPED_FD __attribute__((cleanup(fd_close))) int

static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* -ENOTDIR if @name is anything else, a link to a directory included. */
int fs_open_dir(int dir, const char *name);

/* Open a regular file to read. -ENOENT if @name is anything else. */
int fs_open_file(int dir, const char *name, struct stat *st);

/* Whether an error of the two above says no more than that there is no such thing. */
bool fs_absent(int errnum);

int fs_seek(int fd, off_t offset);
int fs_truncate(int fd, off_t size);
int fs_write(int fd, const void *data, size_t len);

/* Write to @to the @len bytes at @offset in @from. -ENODATA if it has fewer. */
int fs_append(int to, int from, off_t offset, size_t len);

/* Called for each name but "." and "..", with its DT_ type. Anything but 0 ends the scan. */
typedef int (*fs_visit_fn)(void *ctx, int dir, const char *name, unsigned type);

/* Return: 0, a negative errno, or what @visit ended the scan with. */
int fs_scan(int dir, fs_visit_fn visit, void *ctx);

/* Remove all that is in @dir, to any depth. */
int fs_clear(int dir);
