/*
 * crash_recovery.h: cleaning up, at startup, the unfinished work of a gateway that was killed.
 *
 * Objects need no repair, since each change to an object is a single atomic step. So the buckets
 * are never walked, and recovery takes the same time however many objects there are.
 */
#pragma once

#include "backend/dir/files/root.h"

/*
 * Remove temporary files, the empty directories of an interrupted PUT or DELETE, and multipart
 * uploads that are half removed, already completed or in a bucket that no longer exists.
 * Call before any request is served.
 */
int recover_after_crash(struct served_root *root, struct err *err);
