/* parts.h: what the files that make up a draft share. The rules of draft.h apply. */
#pragma once

#include "dirty_file.h"

static inline struct range part_range(const struct dirty_file *dirty, const struct dirty_part *part)
{
	return grid_part(dirty->cache->grid, part->index);
}

/* parts.c: where a part's bytes are. None of this waits for room. */

/* The part @index once it is not being sent. The first gives NULL if there is none yet. */
struct dirty_part *part_find(struct dirty_file *dirty, unsigned index);
struct dirty_part *part_get(struct dirty_file *dirty, unsigned index); /* NULL without memory */
void parts_free(struct dirty_file *dirty, unsigned from_index);

/* @range is dirty. */
int part_read(struct dirty_file *dirty, struct dirty_part *part, struct range range, char *out);

/* @part is open, and on disk or in an extent that reaches that far. */
int part_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
	       const char *data);

/*
 * Give the dirty bytes a new home, and open the part if it was sent. @buf is counted as unsaved
 * data, and is the part's or freed. A failure changes nothing else.
 */
int part_move_to_extent(struct dirty_file *dirty, struct dirty_part *part, struct buf *buf);
int part_move_to_disk(struct dirty_file *dirty, struct dirty_part *part);

/* room.c: choosing between the two, and what to do when neither has room. */

/* Open @part, and put @data in it. This does not mark it dirty. */
int part_buffer_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		      const char *data);

/* Open @part, wherever there is room. */
int part_reopen(struct dirty_file *dirty, struct dirty_part *part);

/* Open @part in an extent of at least @len bytes, for a send that will soon free it. */
int part_load(struct dirty_file *dirty, struct dirty_part *part, size_t len);

/* draft.c */

int parts_mark_dirty(struct dirty_file *dirty, struct range range);

/* Make all of @range dirty, without changing what it reads as. */
int part_fill_gaps(struct dirty_file *dirty, struct dirty_part *part, struct range range);

/* commit.c */

/* @part has just been filled: send it, unless it is better kept. A failure is the upload's. */
void part_send_or_hold(struct dirty_file *dirty, struct dirty_part *part);

/* Send all the open parts from @from_index that are full, but for @spared. Return: how many. */
int parts_send_full(struct dirty_file *dirty, unsigned from_index, const struct dirty_part *except);
