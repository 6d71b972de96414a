/* status_report.h: building the JSON report that the daemon gives to "s3rdmafs status". */
#pragma once

#include "control/ioctl.h"
#include "mount.h"

/*
 * This never waits for the store. Error messages can contain file names, so they are included only
 * if the user who asks is root or the daemon's own user.
 */
int status_report_build(const struct mount *mount, uid_t caller_uid, struct status_text *out);
