/*
 * file_list.h: the files that are to be warmed. The list is in a temporary file, so that a large
 * tree costs no more memory than a small one, and is listed only once.
 *
 * Threading: one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "control/ioctl.h"

struct listed_file {
	struct warm_object object; /* if it has no ETag, only the size is set */
	bool may_be_link;	   /* only the object's metadata can tell */
	char path[PATH_MAX];
};

struct file_list {
	FILE *stream;
	off_t end;
	bool reading;
};

int file_list_open(struct file_list *list);
void file_list_close(struct file_list *list);
int file_list_add(struct file_list *list, const struct listed_file *file);

/* Go to the start, which is 0, or to what @list->end has once been. */
int file_list_seek(struct file_list *list, off_t position);

/* Read the next file, after a file_list_seek(). Return: 0, -ENOENT at the end, or -EIO. */
int file_list_next(struct file_list *list, struct listed_file *out);
