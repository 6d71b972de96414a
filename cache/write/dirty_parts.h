/*
 * dirty_parts.h: the parts of a dirty file, and moving their bytes between memory and the spill
 * file. Nothing here waits for space: write_buffers.h decides where the bytes go.
 */
#pragma once

#include "dirty_state.h"

static inline struct range part_range(const struct dirty_file *dirty, const struct dirty_part *part)
{
	return grid_part(dirty->cache->grid, part->index);
}

/* Return: part @index, after waiting until it is not in flight; or NULL if there is none. */
struct dirty_part *part_find(struct dirty_file *dirty, unsigned index);

/* Like part_find(), but it creates the part if need be. Return: NULL if out of memory. */
struct dirty_part *part_get(struct dirty_file *dirty, unsigned index);

void parts_free(struct dirty_file *dirty, unsigned from_index);

/* All of @range must be dirty. */
int part_read(struct dirty_file *dirty, struct dirty_part *part, struct range range, char *out);

/* @part must be PART_OPEN, and either on disk or in a buffer that reaches to the end of @range. */
int part_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
	       const char *data);

/*
 * Move the part's dirty bytes to @buf, or to the spill file. A part that was sent becomes open
 * again. A failure leaves the part as it was.
 *
 * @buf must have been allocated for unsaved data. The part takes ownership of @buf. On failure @buf
 * is freed.
 */
int part_move_to_extent(struct dirty_file *dirty, struct dirty_part *part, struct buf *buf);
int part_move_to_disk(struct dirty_file *dirty, struct dirty_part *part);
