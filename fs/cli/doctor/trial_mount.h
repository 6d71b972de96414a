/*
 * trial_mount.h: the check that this user can mount FUSE filesystems. Only a real mount can tell
 * for certain.
 */
#pragma once

#include "doctor.h"

/* Mount and unmount an empty directory. This may fork, so run it before any thread starts. */
bool check_fuse(struct doctor *doctor);
