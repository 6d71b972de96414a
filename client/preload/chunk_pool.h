/*
 * chunk_pool.h: the memory that the daemon reads into, in chunks of one request each.
 *
 * Chunks are cut from buffers of the library, called slabs, which are allocated on demand. A
 * process has at most 256 MiB of them.
 *
 * Ownership: a chunk belongs to its taker, who must not free it while a read into it is in flight.
 * Threading: any thread, in a critical section.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

#define CHUNK_SIZE (8 * MIB)

/* Return: CHUNK_SIZE bytes, or NULL. */
char *chunk_alloc(void);
void chunk_free(const char *chunk);

/*
 * Free the slabs that have not been used for a second. With @work_done, free them at once if no
 * chunk is in use. The first slab stays, since the next file would only have to fault it in again.
 */
void chunk_pool_trim(bool work_done);

/* For a new child of fork(): unmap the parent's slabs, and start with an empty pool. */
void chunk_pool_forget(void);
