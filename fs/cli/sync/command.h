/* command.h: "s3rdmafs sync", which waits until closed files are in the bucket. */
#pragma once

#include "base/err.h"
#include "cli/command.h"

extern const struct command sync_command;

/*
 * Sync the files at and below one path, and fail if any is not stored. With @few_retries, give up
 * within seconds if the store is down.
 */
int sync_path(const char *path, bool few_retries, struct err *err);
