/*
 * dir_backend.h: the storage back end for --root, which keeps each object as a plain file.
 *
 * operations/ and multipart/ implement the operations of storage.h, using the steps in files/.
 * docs/contributing/formats.md describes the layout on disk.
 */
#pragma once

#include "backend/storage.h"

/*
 * Lock the directory @path against other gateways, remove what an earlier run left half done, and
 * check that its filesystem has the features that are needed.
 */
int dir_backend_open(const char *path, struct storage **out, struct err *err);
