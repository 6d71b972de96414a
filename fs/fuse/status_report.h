/* status_report.h: the daemon's report on itself. */
#pragma once

#include "control/ioctl.h"
#include "mount.h"

/* It never waits for the store. Only the daemon's own user and root are told names of files. */
int status_report_build(const struct mount *mount, uid_t asker, struct status_text *out);
