/* session.h: the FUSE session: mounting, serving the kernel's requests, and unmounting. */
#pragma once

#include "mount.h"

/*
 * Mount, and serve requests until the filesystem is unmounted or a signal stops the daemon. The
 * layers in @mount must be ready. Files that are still open are left for the caller to commit.
 */
int session_run(struct mount *mount, struct err *err);
