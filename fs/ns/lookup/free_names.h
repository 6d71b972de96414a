/*
 * free_names.h: finding out that new names are free, in a run of creations with commit=background.
 * Such a program waits for nothing but its lookups, so a directory is listed at the first that
 * needs the store.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* List the part of @dir that @name is in, and wait. Return: whether to look at its pages again. */
bool free_names_list(const struct path_pin *dir, const char *name);
