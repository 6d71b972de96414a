/*
 * spill_file.h: the nameless, sparse files that hold spills. Each takes two descriptors, so a mount
 * has few of them, and spills share them when there are more. Offsets here are those in the file.
 *
 * Threading: many threads at once, if their ranges do not overlap.
 */
#pragma once

#include "disk.h"

#define SPILL_FILES_MAX 32 /* not counting those that have failed, and take no new users */

struct spill_file;

/* Become a user of a new file, or else of the least shared. Return: as spill_create(). */
int spill_file_get(struct disk *disk, struct spill_file **out);
void spill_file_put(struct spill_file *file); /* the last user closes it */

/* Take a range of at least @len bytes, which reads as zeros and costs no room until written. */
int spill_file_reserve(struct spill_file *file, uint64_t len, struct range *out);

/* Discard a reserved range, and give it up. Return: false if it could not be emptied, and stays. */
bool spill_file_release(struct spill_file *file, struct range range);

/* These are as their namesakes in spill.h, for bytes that the caller has reserved. */
int spill_file_write(struct spill_file *file, const struct disk_piece *pieces, size_t count);
int spill_file_read(struct spill_file *file, const struct disk_piece *pieces, size_t count);
void spill_file_discard(struct spill_file *file, struct range range);
int spill_file_confirm_read(struct spill_file *file, uint64_t len);

int spill_file_fd(const struct spill_file *file); /* quick; it is not open for O_DIRECT */

/* Log that unsaved data could not be handled. Return: @error as a spill's caller is to see it. */
int spill_file_complain(struct disk *disk, const char *action, int error);
