/*
 * disk.h: the checks of the local disk: whether io_uring works, and whether the directory for the
 * mount's local files can be used.
 */
#pragma once

#include "doctor.h"

/* Check whether the kernel lets us use io_uring. */
bool check_uring(struct doctor *doctor);

/* Check that the cache_dir, or else the temporary directory, is writable and has free space. */
bool check_disk(struct doctor *doctor);

/* If the options call for passthrough, check what it needs of this build and this process. */
bool check_passthrough(struct doctor *doctor);
