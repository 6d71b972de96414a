/* lifecycle.h: the order in which a mount starts up and shuts down. */
#pragma once

#include "options/options.h"

/*
 * Check the options, fork into the background unless -f was given, mount, and serve until the
 * filesystem is unmounted or a signal stops the daemon. Then commit the files that are still open.
 */
int mount_run(const struct options *given, struct err *err);
