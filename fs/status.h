/* status.h: the daemon's report on itself, which an ioctl on any of its directories fetches. */
#pragma once

#include <sys/ioctl.h>

#include "mount.h"

struct status_text {
	char json[8192]; /* one object, NUL-terminated */
};

#define STATUS_IOCTL _IOR(0xd3, 1, struct status_text)

/* In the daemon. It never waits for the store. */
int status_collect(const struct mount *mount, struct status_text *out);

/* "s3rdmafs status", given the arguments after those two words. */
int status_command(int argc, char *const *argv, struct err *err);
