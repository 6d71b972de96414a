/*
 * active_readers.h: counting the readers that have read ahead in this second or the last. They are
 * the ones that share the memory for read-ahead, so a handle that is merely open takes no share.
 *
 * Threading: any thread, and no lock is taken. The caller serialises the calls for one reader.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct is ready for use. */
struct active_readers {
	/* For an even and an odd second: its number in the high half, and its readers in the low.
	 */
	_Atomic uint64_t seconds[2];
};

/*
 * Record whether a reader is @active at the time @now. *@counted_in belongs to that reader, and
 * starts as 0.
 */
void active_readers_update(struct active_readers *readers, uint32_t *counted_in, bool active,
			   int64_t now);

unsigned active_readers_count(struct active_readers *readers, int64_t now);
