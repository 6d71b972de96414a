/*
 * write_buffers.h: finding space for written data, in memory or on disk, and making writers wait
 * when both are full.
 *
 * A part stays in memory if it can, and otherwise spills to disk until it is uploaded. So no writer
 * has to wait for another to close its file. A sequential writer may use the pool's last whole
 * part, and waits for uploads instead of spilling. That is why writing a checkpoint needs no disk.
 */
#pragma once

#include "dirty_state.h"

/* Open @part if it was sent, and copy @data to @range in it. This does not mark the range dirty. */
int part_buffer_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		      const char *data);

/* Make a part that was sent writable again, wherever there is space for it. */
int part_reopen(struct dirty_file *dirty, struct dirty_part *part);
