/*
 * A spill is divided at the same offsets as the parts of a multipart upload (part_grid.h). The
 * first write to a part reserves a range for it, called its slot, in a spill file. Several spills
 * may share that file.
 */
#include "spill.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "disk_private.h"
#include "io_file.h"
#include "ranges/part_grid.h"
#include "spill_file.h"

LOCK_CLASS(spill_lock);

struct spill {
	struct disk *disk;
	struct spill_file *file;
	struct grid grid;

	struct spill_lock lock;
	/* For each part, its range in @file. The range is empty if the part has no bytes here. */
	struct range *slots GUARDED_BY(spill_lock);
	unsigned slot_count GUARDED_BY(spill_lock);
};

/* The caller's pieces, split at part boundaries and translated to offsets in the spill file. */
struct mapped_pieces {
	struct disk_piece *pieces;
	size_t count;
};

int spill_create(struct disk *disk, struct spill **out)
{
	struct spill *spill = calloc(1, sizeof(*spill));
	int ret = spill ? spill_file_get(disk, &spill->file) : -ENOMEM;

	if (ret) {
		free(spill);
		return ret;
	}
	spill->disk = disk;
	spill->grid.first_size = disk->config.part_size;
	pthread_mutex_init(&spill->lock.mutex, NULL);
	*out = spill;
	return 0;
}

void spill_destroy(struct spill *spill)
{
	if (!spill)
		return;
	spill_discard(spill, (struct range){ 0, UINT64_MAX });
	spill_file_put(spill->file);
	pthread_mutex_destroy(&spill->lock.mutex);
	ASSUME_LOCKED(&spill->lock);
	free(spill->slots);
	free(spill);
}

static bool has_slot(const struct spill *spill, unsigned index) REQUIRES(spill_lock)
{
	return index < spill->slot_count && range_len(spill->slots[index]);
}

static int add_slot(struct spill *spill, unsigned index) REQUIRES(spill_lock)
{
	if (index >= spill->slot_count) {
		unsigned count = MAX(index + 1, 2 * spill->slot_count);
		struct range *slots = reallocarray(spill->slots, count, sizeof(*slots));

		if (!slots)
			return -ENOMEM;
		memset(slots + spill->slot_count, 0, (count - spill->slot_count) * sizeof(*slots));
		spill->slots = slots;
		spill->slot_count = count;
	}
	return spill_file_reserve(spill->file, range_len(grid_part(spill->grid, index)),
				  &spill->slots[index]);
}

/*
 * Translate @range to offsets in the spill file. @range must lie in the part @index, and that part
 * must have a slot.
 */
static struct range to_file_range(const struct spill *spill, unsigned index, struct range range)
	REQUIRES(spill_lock)
{
	uint64_t start =
		spill->slots[index].start + (range.start - grid_part(spill->grid, index).start);

	return (struct range){ start, start + range_len(range) };
}

/*
 * Split @piece at part boundaries, translate it to offsets in the spill file, and append the
 * results to @out. If a part has no slot yet, a write reserves one. A read of such a part needs no
 * I/O, and its memory is zeroed here.
 */
static int map_piece(struct spill *spill, enum io_direction direction,
		     const struct disk_piece *piece, struct mapped_pieces *out) REQUIRES(spill_lock)
{
	for (struct range run = piece->range; run.start < piece->range.end; run.start = run.end) {
		unsigned index = grid_index(spill->grid, run.start);
		char *data = piece->data + (run.start - piece->range.start);

		run.end = MIN(piece->range.end, grid_part(spill->grid, index).end);
		if (direction == IO_WRITE && !has_slot(spill, index) && add_slot(spill, index))
			return -ENOMEM;
		if (has_slot(spill, index))
			out->pieces[out->count++] =
				(struct disk_piece){ to_file_range(spill, index, run), data,
						     piece->buf };
		else
			memset(data, 0, range_len(run));
	}
	return 0;
}

/* The caller frees @out->pieces, whatever the result. */
static int map_pieces(struct spill *spill, enum io_direction direction,
		      const struct disk_piece *pieces, size_t count, struct mapped_pieces *out)
{
	LOCK_GUARD(&spill->lock);
	size_t most = count;
	int ret;

	for (size_t i = 0; i < count; i++)
		most += grid_index(spill->grid, pieces[i].range.end) -
			grid_index(spill->grid, pieces[i].range.start);
	*out = (struct mapped_pieces){ .pieces = calloc(most ?: 1, sizeof(*pieces)) };
	ret = out->pieces ? 0 : -ENOMEM;
	for (size_t i = 0; !ret && i < count; i++)
		ret = map_piece(spill, direction, &pieces[i], out);
	return ret;
}

int spill_write(struct spill *spill, const struct disk_piece *pieces, size_t count)
{
	struct mapped_pieces mapped;
	int ret = map_pieces(spill, IO_WRITE, pieces, count, &mapped);

	ret = ret ? spill_file_report_error(spill->disk, "keep", ret)
		  : spill_file_write(spill->file, mapped.pieces, mapped.count);
	free(mapped.pieces);
	return ret;
}

int spill_read(struct spill *spill, const struct disk_piece *pieces, size_t count)
{
	struct mapped_pieces mapped;
	int ret = map_pieces(spill, IO_READ, pieces, count, &mapped);

	ret = ret ? spill_file_report_error(spill->disk, "read", ret)
		  : spill_file_read(spill->file, mapped.pieces, mapped.count);
	free(mapped.pieces);
	return ret;
}

static void discard_in_part(struct spill *spill, unsigned index, struct range range)
	REQUIRES(spill_lock)
{
	struct range whole = grid_part(spill->grid, index);
	struct range run = { MAX(range.start, whole.start), MIN(range.end, whole.end) };

	if (range_len(run) < range_len(whole))
		spill_file_discard(spill->file, to_file_range(spill, index, run));
	else if (spill_file_release(spill->file, spill->slots[index]))
		spill->slots[index] = (struct range){ 0, 0 };
}

/* Work backwards, because a filesystem that cannot punch holes can free only the end of a file. */
void spill_discard(struct spill *spill, struct range range)
{
	LOCK_GUARD(&spill->lock);

	range.end = MIN(range.end, grid_part(spill->grid, spill->slot_count).start);
	while (range.start < range.end) {
		unsigned index = grid_index(spill->grid, range.end - 1);

		if (has_slot(spill, index))
			discard_in_part(spill, index, range);
		range.end = grid_part(spill->grid, index).start;
	}
}

int spill_locate(struct spill *spill, uint64_t offset, uint64_t *file_offset)
{
	unsigned index = grid_index(spill->grid, offset);
	LOCK_GUARD(&spill->lock);

	if (!has_slot(spill, index))
		return -1;
	*file_offset = to_file_range(spill, index, (struct range){ offset, offset }).start;
	return spill_file_fd(spill->file);
}

int spill_confirm_read(struct spill *spill, uint64_t len)
{
	return spill_file_confirm_read(spill->file, len);
}
