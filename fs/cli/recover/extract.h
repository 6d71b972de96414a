/* extract.h: copying a kept change (a file that could not be stored) to an ordinary file. */
#pragma once

#include "cache/kept.h"

/*
 * Write the bytes of @kept to the file at @path. A change that modified only part of a file is
 * written over whatever is at @path. For a change that replaced the whole file, @path must not
 * exist unless @replace is set.
 * -ENODATA: everything that is on this host was written, but the file is incomplete.
 */
int recover_extract(const struct kept *kept, const char *path, bool replace, struct err *err);
