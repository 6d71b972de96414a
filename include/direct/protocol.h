/*
 * protocol.h: how the client library has the mount read a file into a program's own memory.
 *
 * The library starts each read by an ioctl on the program's descriptor, which proves that the
 * program may read that file. The daemon answers the ioctl at once, and later reports the outcome
 * in a completion queue. The queue and the buffer are shared segments that the program has created.
 *
 * There is nothing to open or close. The daemon attaches a segment when a read names it, and
 * detaches it soon after the last such read has ended. So it holds nothing for a program that has
 * died, and the program can tell a dead daemon by the number of mappings of its queue.
 *
 * Every struct has the same layout in 32-bit programs. To change one, use a new ioctl number: the
 * library falls back to pread() on a mount that does not know its ioctls.
 */
#pragma once

#include <sys/ioctl.h>

#include "base/shared_segment.h"

#define DIRECT_MAGIC 0x3172696461726473 /* version 1 */

/*
 * How much the daemon takes of the range that one DIRECT_READ_IOCTL offers. Every known server
 * accepts a token of the first size. The second is for a gateway on this host, which is so fast
 * that the fixed cost of a request would take a fifth of the time.
 */
#define DIRECT_PIECE (8 * MIB)
#define DIRECT_PIECE_MAX (32 * MIB)

/* Below this size, a request to the store for one read costs more than the copy that it saves. */
#define DIRECT_READ_MIN (256 * KIB)

#define DIRECT_QUEUE_SLOTS 4000

struct direct_file_info {
	uint64_t magic; /* DIRECT_MAGIC, as another filesystem may accept any ioctl */
	uint64_t mount; /* a random number that identifies the daemon */
	uint64_t stamp; /* identifies the file's contents: on one mount, same stamp, same bytes */
	uint64_t size;
	uint64_t pins; /* not 0 if the daemon will fault in the whole of a buffer's segment */
};

struct direct_read_args {
	uint64_t mount, stamp; /* from DIRECT_FILE_IOCTL */
	uint64_t offset;       /* in the file */

	/* In: the length of the range. Out: how much of its start the daemon will read. */
	uint64_t len;

	struct segment_name buffer;
	uint64_t buffer_offset;

	struct segment_name queue;
	uint32_t slot;
	uint32_t wake_bits; /* for FUTEX_WAKE_BITSET, so that only the reading thread wakes up */

	/* In: 0 forbids an RDMA token. Out: 0 means that no token will be sent. */
	uint64_t by_token;
};

/* The values of a slot in the queue. A read that has failed leaves a negative errno instead. */
enum direct_status {
	DIRECT_PENDING,	  /* set by the program, before the ioctl */
	DIRECT_CANCELLED, /* set by the program, so that a read that has not begun never will */
	DIRECT_DONE,

	/*
	 * The read has failed, and the server may still write to its range, which consists of whole
	 * pages. The program has to put fresh pages in their place.
	 */
	DIRECT_EXPOSED,
};

/* The program can change all of this at any time, so the daemon relies on none of it. */
struct direct_queue {
	_Atomic uint32_t completions; /* a futex, incremented after each read */
	_Atomic int32_t slots[DIRECT_QUEUE_SLOTS];
};

/*
 * Both fail with EBUSY if the program should use pread() instead, for example because the file is
 * being written.
 */
#define DIRECT_FILE_IOCTL _IOR(0xd3, 16, struct direct_file_info)
#define DIRECT_READ_IOCTL _IOWR(0xd3, 17, struct direct_read_args)
