/* status.h: the daemon's report on itself. */
#pragma once

#include <jansson.h>

#include "ioctl.h"
#include "mount.h"

/* In the daemon. It never waits for the store. */
int status_collect(const struct mount *mount, struct status_text *out);

/* Ask the mount that @fd, opened as @path, is on. -ENOTTY: it is none of ours. */
int status_fetch(int fd, const char *path, json_t **out, struct err *err);

/* "s3rdmafs status", given the arguments after those two words. */
int status_command(int argc, char *const *argv, struct err *err);
