/*
 * history.h: what has been read directly from each file, and whether it pays to go on.
 *
 * The direct path caches nothing, and reads ahead only for large reads in sequence. So the kernel
 * serves a program better if it reads the same bytes again, or keeps jumping, or makes small reads
 * between its large ones.
 *
 * A process shares its history with the children that it forks, since a data loader forks new
 * workers for each epoch. The history only chooses between two correct ways to read, so it takes no
 * lock, and does not mind an update that is lost.
 *
 * Threading: any thread, or a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Call this once, before any other function here. Return: 0 or -ENOMEM. */
int history_init(void);

/* Return: the key to the history of this version of the file. */
uint64_t history_key(const struct statx *file);

/* Return: whether the direct path is still the better way to read this range. */
bool history_favours_direct(uint64_t key, uint64_t offset, uint64_t len);

/* Record a range that has been read directly. Set @jumped if it did not follow an earlier one. */
void history_record(uint64_t key, uint64_t offset, uint64_t len, bool jumped);
