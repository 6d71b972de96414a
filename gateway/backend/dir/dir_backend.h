/* dir.h: the back end that serves a directory. docs/contributing/formats.md has the layout on disk.
 */
#pragma once

#include "backend/backend.h"

/*
 * Check that the filesystem of @path has what is needed, take the root for this process alone,
 * and clear away what an earlier run left half done.
 */
int dir_backend_open(const char *path, struct backend **out, struct err *err);
