/* ioctl.h: what the commands ask of a daemon, through anything that they have open on its mount. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

struct status_text {
	char json[8192]; /* one object, NUL-terminated */
};

struct warm_step { /* the arguments of file_warm() */
	uint64_t offset;
	uint64_t warmth;
};

#define STATUS_IOCTL _IOR(0xd3, 1, struct status_text)

/* file_warm(), on a file that is open for reading. Otherwise EBADF, or EISDIR. */
#define WARM_IOCTL _IOW(0xd3, 2, struct warm_step)

/* cache_sync_disk() */
#define SYNC_DISK_IOCTL _IO(0xd3, 3)
