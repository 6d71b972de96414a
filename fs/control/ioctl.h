/* ioctl.h: what the commands ask of a daemon, through anything that they have open on its mount. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#include "base/err.h"

struct status_text {
	char json[8192]; /* one object, NUL-terminated */
};

struct warm_args { /* the arguments of file_warm() */
	uint64_t offset;
	uint64_t warmth;
};

struct sync_args {
	uint64_t in_haste; /* in: give up within seconds on a store that is down */
	uint64_t unstored; /* out: how many files are kept on disk, or have been lost */
};

struct kept_location {	   /* where to look for a mount's kept changes */
	char place[4096];  /* as for kept_scan() */
	char origin[8192]; /* that its notes have */
	uint32_t owner;
};

struct recover_args {
	char id[32]; /* in: of the kept change */
	enum recover_action {
		RECOVER_STORE,
		RECOVER_REPLACE,
		RECOVER_DISCARD
	} action;
	int32_t error; /* out: 0 or a negative errno, and why */
	struct err why;
};

#define STATUS_IOCTL _IOR(0xd3, 1, struct status_text)

/* file_warm(), on a file that is open for reading. Otherwise EBADF, or EISDIR. */
#define WARM_IOCTL _IOW(0xd3, 2, struct warm_args)

/* cache_sync_disk() */
#define SYNC_DISK_IOCTL _IO(0xd3, 3)

/* ns_sync() of what has been closed, at and below the file or directory. */
#define SYNC_IOCTL _IOWR(0xd3, 4, struct sync_args)

/* These two are for root and the mount's owner. Otherwise EPERM. */
#define KEPT_LOCATION_IOCTL _IOR(0xd3, 5, struct kept_location)
#define RECOVER_IOCTL _IOWR(0xd3, 6, struct recover_args) /* ns_store_kept(), ns_discard_kept() */
