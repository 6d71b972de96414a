/* filesystem_check.h: checking, at startup, that the served filesystem has the features we need. */
#pragma once

#include "backend/dir/files/root.h"

/*
 * Try extended attributes, nanosecond timestamps and RENAME_NOREPLACE on a temporary file, and
 * set @root->on_tmpfs.
 * Return: 0, or a negative errno with @err set: -EOPNOTSUPP if one of them is missing.
 */
int filesystem_check(struct served_root *root, struct err *err);
