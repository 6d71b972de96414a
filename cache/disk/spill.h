/*
 * spill.h: sparse room on disk for the unsaved bytes of one draft, at their own offsets.
 * It goes with the daemon, however that ends. Any number of spills need only a few descriptors.
 *
 * Threading: many threads at once, if their ranges do not overlap.
 */
#pragma once

#include "disk.h"

struct spill;

/* Return: 0; -ENOMEM; or, logged: -ENOSPC, -EIO, or -ENFILE for want of a descriptor. */
int spill_create(struct disk *disk, struct spill **out);
void spill_destroy(struct spill *spill); /* takes NULL */

/*
 * Write all the pieces, in one batch, evicting clean data if room is short. They need no alignment.
 * Return: 0; -ENOSPC if the budget or the disk is full all the same; or -EIO, which is logged.
 * After a failure each byte of the pieces is either the old one or the new.
 */
int spill_write(struct spill *spill, const struct disk_piece *pieces, size_t count);

/* Bytes that were never written read as zeros, past the end of the file too. */
int spill_read(struct spill *spill, const struct disk_piece *pieces, size_t count);

/* Give the room back. The bytes of @range, which may end at UINT64_MAX, are then undefined. */
void spill_discard(struct spill *spill, struct range range);

/*
 * Return: a descriptor that takes any pread(2), and has the byte @offset at *@file_offset, followed
 * by the rest of its part. That lasts until the part is discarded. -1 if the part has no bytes
 * here.
 */
int spill_locate(struct spill *spill, uint64_t offset, uint64_t *file_offset);

/* After reading @len bytes that way. -EIO: the disk has lost a write, so they may be wrong. */
int spill_confirm_read(struct spill *spill, uint64_t len);
