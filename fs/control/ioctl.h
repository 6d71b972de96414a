/*
 * ioctl.h: the ioctls by which the commands talk to a mount's daemon. They can be sent on any file
 * or directory that is open on the mount.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/err.h"
#include "transport/store.h"

struct status_text {
	char json[8192]; /* one JSON object, NUL-terminated */
};

/* The same for the reports on filesystem calls. An ioctl can carry at most 16,383 bytes. */
struct activity_text {
	char json[16000];
};

/* What "top" adds up for each process and path. */
enum top_measure {
	TOP_CALLS, /* that have ended */
	TOP_ERRORS,
	TOP_READ, /* in bytes, as is the next */
	TOP_WRITTEN,
	TOP_WAITED,  /* in microseconds */
	TOP_PENDING, /* calls that have yet to end */
	TOP_MEASURES
};

#define TOP_INTERVAL_MAX (3600 * SEC)

struct top_args {
	uint64_t id;	  /* of the watch; the command chooses it at random */
	uint64_t next_in; /* nanoseconds until the command will ask again; 0 ends the watch */
	uint32_t order;	  /* the enum top_measure by which the next sample is sorted */
};

union top_exchange {
	struct top_args args;	     /* in */
	struct activity_text sample; /* out */
};

/* The arguments of file_warm(). */
struct warm_args {
	uint64_t offset;
	uint64_t warmth;
};

/* One version of an object. */
struct warm_object {
	uint64_t size;
	char key[STORE_KEY_MAX + 1], etag[STORE_ETAG_SIZE];
};

struct describe_args {
	char name[NAME_MAX + 1]; /* in: an entry of the directory */
	struct warm_object object;
};

struct warm_object_args {
	struct warm_object object;
	struct warm_args step;
	uint64_t is_link; /* in: whether to find that out; out: the answer */
};

struct sync_args {
	uint64_t few_retries; /* in: give up within seconds if the store is down */
	uint64_t unstored;    /* out: how many files are only on local disk, or are lost */
};

/* Where a mount keeps the changes that it could not store. */
struct kept_location {
	char dir[4096];	   /* the directory to pass to kept_scan() */
	char origin[8192]; /* its endpoint, bucket and prefix, as recorded in each change */
	uint32_t owner;
};

struct recover_args {
	char id[32]; /* in: the id of the kept change */
	enum recover_action {
		RECOVER_STORE,
		RECOVER_REPLACE,
		RECOVER_DISCARD
	} action;
	int32_t error; /* out: 0, or a negative errno that @why explains */
	struct err why;
};

struct refresh_args {
	/* In: 0 to begin. Out: 0 if the refresh is complete; otherwise send these arguments again.
	 */
	uint64_t ticket;
	char name[NAME_MAX + 1]; /* an entry of the directory; or empty for the open file itself */
};

#define STATUS_IOCTL _IOR(0xd3, 1, struct status_text)

/*
 * Fetch part of a file into the disk cache. Fails with EBADF unless the file is open for reading,
 * and with EISDIR on a directory.
 */
#define WARM_IOCTL _IOW(0xd3, 2, struct warm_args)

/* Flush the disk cache to its disk. */
#define SYNC_DISK_IOCTL _IO(0xd3, 3)

/* Store every closed file at or below the file or directory on which the ioctl is sent. */
#define SYNC_IOCTL _IOWR(0xd3, 4, struct sync_args)

/* Only root and the mount's owner may send these two. Anybody else gets EPERM. */
#define KEPT_LOCATION_IOCTL _IOR(0xd3, 5, struct kept_location)
#define RECOVER_IOCTL _IOWR(0xd3, 6, struct recover_args) /* store or discard a kept change */

/* Forget what is known at and below a file, a directory, or a name in a directory. */
#define REFRESH_IOCTL _IOWR(0xd3, 12, struct refresh_args)

/*
 * The first says which object a directory's entry is, if the mount knows that without a request,
 * and otherwise fails with ENOENT. The second is like WARM_IOCTL for such an object. They bypass
 * the file's permissions, so anybody but root and the mount's owner gets EPERM.
 */
#define DESCRIBE_IOCTL _IOWR(0xd3, 13, struct describe_args)
#define WARM_OBJECT_IOCTL _IOWR(0xd3, 14, struct warm_object_args)

/* The "calls" of the status. They come apart, so that they crowd nothing out of STATUS_IOCTL. */
#define CALLS_IOCTL _IOR(0xd3, 10, struct activity_text)

/*
 * Take a sample of the calls since the last time, as activity/top.h describes. The user whom the
 * kernel names as the sender decides which calls those are.
 */
#define TOP_IOCTL _IOWR(0xd3, 11, union top_exchange)
