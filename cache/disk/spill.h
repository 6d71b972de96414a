/*
 * spill.h: a spill is sparse disk storage for the unsaved bytes of one file, addressed by their
 * offsets in that file. It holds written data for which the buffer pool has no room.
 *
 * A spill disappears when the daemon ends, even by a crash. Spills share a few underlying files
 * (spill_file.h), so any number of them needs only a few descriptors.
 *
 * Threading: many threads at once, if their ranges do not overlap.
 */
#pragma once

#include "disk.h"

struct spill;

/*
 * Return: 0; -ENOMEM; -ENOSPC; -EIO; or -ENFILE if no descriptor is available. The last three are
 * logged.
 */
int spill_create(struct disk *disk, struct spill **out);
void spill_destroy(struct spill *spill); /* takes NULL */

/*
 * Write all the pieces in one batch, evicting cached blocks if space is short. The pieces need not
 * be aligned.
 * Return: 0; -ENOSPC if cache_size or the disk is full even so; or -EIO, which is logged. After a
 * failure, each byte in the pieces' ranges has either its old value or its new one.
 */
int spill_write(struct spill *spill, const struct disk_piece *pieces, size_t count);

/* Bytes that were never written read as zeros, past the end of the file too. */
int spill_read(struct spill *spill, const struct disk_piece *pieces, size_t count);

/* Free the disk space of @range, which may end at UINT64_MAX. Its bytes are then undefined. */
void spill_discard(struct spill *spill, struct range range);

/*
 * Find where the byte at @offset is on disk, for a caller that wants to read it directly.
 * Return: a descriptor without O_DIRECT, in which that byte is at *@file_offset and the rest of its
 * part follows contiguously; or -1 if the part has no bytes in the spill. The location is valid
 * until the part is discarded.
 */
int spill_locate(struct spill *spill, uint64_t offset, uint64_t *file_offset);

/*
 * Call this after reading @len bytes through spill_locate(). -EIO: the disk has lost a write, so
 * the bytes that were read may be wrong.
 */
int spill_confirm_read(struct spill *spill, uint64_t len);
