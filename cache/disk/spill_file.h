/*
 * spill_file.h: the unnamed, sparse files that hold spills. Each file takes two descriptors, so a
 * mount has only a few of them, and spills share them when there are more spills than files. All
 * offsets here are offsets in the spill file.
 *
 * Threading: many threads at once, if their ranges do not overlap.
 */
#pragma once

#include "disk.h"

#define SPILL_FILES_MAX 32 /* not counting failed files, which take no new users */

struct spill_file;

/*
 * Get a file for a new spill: a new one if the limit allows, or else the one with the fewest users.
 * Return: the same errors as spill_create().
 */
int spill_file_get(struct disk *disk, struct spill_file **out);
void spill_file_put(struct spill_file *file); /* the last user closes it */

/* Reserve a range of at least @len bytes. It reads as zeros, and takes no space until written. */
int spill_file_reserve(struct spill_file *file, uint64_t len, struct range *out);

/*
 * Discard the data in a reserved range, and make the range available again.
 * Return: false if the data could not be discarded, in which case the range stays reserved.
 */
bool spill_file_release(struct spill_file *file, struct range range);

/*
 * These work like spill_write(), spill_read(), spill_discard() and spill_confirm_read() in spill.h,
 * but on ranges from spill_file_reserve().
 */
int spill_file_write(struct spill_file *file, const struct disk_piece *pieces, size_t count);
int spill_file_read(struct spill_file *file, const struct disk_piece *pieces, size_t count);
void spill_file_discard(struct spill_file *file, struct range range);
int spill_file_confirm_read(struct spill_file *file, uint64_t len);

/* The descriptor without O_DIRECT. Never blocks. */
int spill_file_fd(const struct spill_file *file);

/* Log "cannot @action unsaved data". Return: @error, mapped to -ENOSPC, -ENFILE or -EIO. */
int spill_file_report_error(struct disk *disk, const char *action, int error);
