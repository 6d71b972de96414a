/*
 * write_buffers.h: finding space for written data, in memory or on disk, and making writers wait
 * when both are full.
 *
 * A part stays in memory if it can, and otherwise spills to disk until it is uploaded. So no writer
 * has to wait for another to close its file. A sequential writer may also use memory that is
 * reserved for parts about to be uploaded (memory/budget.h), and waits for uploads instead of
 * spilling. That is why writing a checkpoint needs no disk.
 */
#pragma once

#include "dirty_state.h"

/*
 * Copy @data to @range in @part. If the part has been sent, it is first made writable again. This
 * does not mark the range dirty.
 */
int part_buffer_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		      const char *data);

/* Make a part that was sent writable again, wherever there is space for it. */
int part_reopen(struct dirty_file *dirty, struct dirty_part *part);
