/*
 * sizing.h: the limits of the FUSE session and the namespace that follow the cores and mem=.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FUSE_THREADS_MAX 1024u

struct mount_sizing {
	unsigned fuse_readers;	 /* threads that wait for the kernel's next request */
	unsigned max_background; /* the kernel's read-ahead and direct I/O requests in progress */
	size_t files_max;	 /* file inodes that the namespace remembers */
	size_t listing_memory;	 /* bytes of recent listings */
};

struct mount_sizing mount_sizing_for(unsigned cores, uint64_t mem);
