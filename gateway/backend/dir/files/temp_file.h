/*
 * temp_file.h: files and directories that are prepared in the gateway's private area (.s3rdma),
 * which clients cannot see, and are then renamed into place.
 *
 * Errors: 0 or a negative errno.
 */
#pragma once

#include "backend/dir/files/root.h"

struct temp_entry {
	int dir; /* the directory that contains it; borrowed */
	int fd;
	bool live; /* true from its creation until it is discarded */
	bool is_dir;
	char name[HEX_SIZE(16)]; /* empty once it has been moved */
};

/* Call temp_discard() afterwards, even if these fail. */
int temp_create_file(struct served_root *root, struct temp_entry *temp);
int temp_create_dir(struct served_root *root, struct temp_entry *temp);

/* Rename @temp to @name in @dir, leaving it open. @flags are those of renameat2(2). */
int temp_move(struct temp_entry *temp, int dir, const char *name, unsigned flags);

static inline bool temp_is_moved(const struct temp_entry *temp)
{
	return !temp->name[0];
}

/* Close @temp, and remove it unless it was moved. Does nothing if it is zeroed. */
void temp_discard(struct temp_entry *temp);
