/* command.h: "s3rdmafs sync", which waits until closed files are in the bucket. */
#pragma once

#include "base/err.h"
#include "cli/command.h"

extern const struct command sync_command;

/*
 * Sync the files at and below one path, and fail if any is not stored. With @in_haste, give up
 * within seconds if the store is down.
 */
int sync_path(const char *path, bool in_haste, struct err *err);
