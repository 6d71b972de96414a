/*
 * journal_dir.h: the directories of journals in the cache_dir. Each belongs to one origin, and
 * holds one log (journal_log.h), whose segments are named by their numbers. Several mounts of one
 * origin may share a cache_dir, so each locks a directory of its own.
 *
 * Threading: any thread.
 */
#pragma once

#include <dirent.h>

#include "disk.h"

struct journal_file_name {
	char text[17];
};

struct journal_file_name journal_file_name(uint64_t number);
uint64_t journal_file_number(const struct dirent *entry);

/* List the segments in the directory @fd, the oldest first. Return: as scandir(3), or -errno. */
int journal_dir_list(int fd, struct dirent ***out);
void journal_dir_free_list(struct dirent **entries, int count);

/* Whether @origin has a directory with segments in the user's directory, locked or not. */
bool journal_dir_has_log(int user_dir, const char *origin);

/*
 * Lock a directory that has segments; or else, with @create, an empty one. Return: a descriptor,
 * which holds the lock; or -ENOENT.
 */
int journal_dir_take(struct disk *disk, bool create);
