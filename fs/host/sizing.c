#include "sizing.h"

#include "base/util.h"

/* A reader copies a write's data from the kernel, so their number bounds the speed of writes. */
#define READERS_MIN 2u
#define CORES_PER_READER 4
#define MEM_PER_READER (128 * MIB) /* each keeps a buffer of 1 MiB */

/* The limit stays below the number of threads, so that other requests still find a thread. */
#define BACKGROUND_MIN 192u
#define BACKGROUND_MAX (FUSE_THREADS_MAX * 3 / 4)
#define BACKGROUND_PER_CORE 16
#define MEM_PER_BACKGROUND (4 * MIB) /* a request moves up to 1 MiB */

#define FILES_MIN 8192
#define MEM_PER_FILE (16 * KIB) /* a file's inode uses only about an eighth of this */

#define LISTING_MEMORY_MIN (32 * MIB)
#define LISTING_SHARE 32

struct mount_sizing mount_sizing_for(unsigned cores, uint64_t mem)
{
	unsigned background = MIN(cores * BACKGROUND_PER_CORE, BACKGROUND_MAX);

	return (struct mount_sizing){
		.fuse_readers = CLAMP(cores / CORES_PER_READER, READERS_MIN, mem / MEM_PER_READER),
		.max_background = CLAMP(background, BACKGROUND_MIN, mem / MEM_PER_BACKGROUND),
		.files_max = MAX(mem / MEM_PER_FILE, FILES_MIN),
		.listing_memory = MAX(mem / LISTING_SHARE, LISTING_MEMORY_MIN),
	};
}
