/* attach.h: putting a FUSE session on a mount point, and what stands in the way of that. */
#pragma once

#include <fuse_lowlevel.h>

#include "mounts.h"
#include "options.h"

#define FUSE_DEVICE "/dev/fuse"
#define FUSE_HELPER "fusermount3"

/* Refuse what cannot be mounted on, and give a path to it that outlasts chdir(2). */
int attach_check(const struct options *options, char out[PATH_MAX], struct err *err);

/* Return: NULL once it is mounted; or what to do about the failure that is then in @err. */
const char *attach(struct fuse_session *session, const char *mountpoint, bool allow_other,
		   struct err *err);

/* Return: 0, or -EBUSY or another error. @lazily, it works even while the mount is in use. */
int detach(const char *mountpoint, bool lazily, struct err *err);

bool attach_has_helper(void);
