#include "dirty_parts.h"

#include <stdlib.h>
#include <string.h>

#include "memory/budget.h"
#include "upload/multipart.h"
#include "upload/sent_parts.h"

#define FETCH_STEP MIB

enum {
	BATCH = 64
};

struct dirty_part *part_find(struct dirty_file *dirty, unsigned index)
{
	struct dirty_part *part = index < dirty->part_slots ? dirty->parts[index] : NULL;

	if (part)
		multipart_wait_part(&dirty->upload, part);
	return part;
}

struct dirty_part *part_get(struct dirty_file *dirty, unsigned index)
{
	if (index >= dirty->part_slots) {
		unsigned part_slots = MAX(index + 1, 2 * dirty->part_slots);
		struct dirty_part **parts =
			reallocarray(dirty->parts, part_slots, sizeof(struct dirty_part *));

		if (!parts)
			return NULL;
		memset(parts + dirty->part_slots, 0,
		       (part_slots - dirty->part_slots) * sizeof(struct dirty_part *));
		dirty->parts = parts;
		dirty->part_slots = part_slots;
	}
	if (!dirty->parts[index]) {
		dirty->parts[index] = calloc(1, sizeof(struct dirty_part));
		if (dirty->parts[index])
			dirty->parts[index]->index = index;
	}
	return part_find(dirty, index);
}

void parts_free(struct dirty_file *dirty, unsigned from_index)
{
	for (unsigned i = from_index; i < dirty->part_slots; i++) {
		struct dirty_part *part = part_find(dirty, i);

		if (!part)
			continue;
		memory_free_dirty(dirty->cache, part->buf);
		upload_free_disk(&dirty->upload, part);
		free(part);
		dirty->parts[i] = NULL;
	}
}

/* Return: the extent that holds the part's bytes, pinned; or NULL if they are not in memory. */
static struct buf *pin_extent(struct dirty_file *dirty, struct dirty_part *part)
{
	if (part->state == PART_SENT)
		return part->sent_buf ? buf_pin(part->sent_buf)
				      : version_pin_extent(dirty->upload.new_version,
							   part_range(dirty, part));
	return part->buf ? buf_pin(part->buf) : NULL;
}

/* Locate @range in @buf, which is pinned and holds @part from its first byte. */
static struct disk_piece piece_of(struct dirty_file *dirty, struct dirty_part *part,
				  struct buf *buf, struct range range)
{
	return (struct disk_piece){ range,
				    buf->data + (range.start - part_range(dirty, part).start),
				    buf };
}

static int read_copied(struct dirty_file *dirty, struct dirty_part *part,
		       const struct disk_piece *piece)
{
	int ret;

	dirty->base_reader.limit = part->range.end;
	ret = version_copy(dirty->upload.copy_source, &dirty->base_reader, piece->range,
			   piece->data);
	return ret == -ESTALE ? PART_DROPPED : ret;
}

static int read_piece(struct dirty_file *dirty, struct dirty_part *part,
		      const struct disk_piece *piece)
{
	struct buf *buf;

	if (part_is_copied(part))
		return read_copied(dirty, part, piece);
	buf = pin_extent(dirty, part);
	if (!buf)
		return part->on_disk ? spill_read(dirty->upload.spill, piece, 1) : PART_DROPPED;
	memcpy(piece->data, piece_of(dirty, part, buf, piece->range).data, range_len(piece->range));
	buf_unpin(buf);
	return 0;
}

int part_read(struct dirty_file *dirty, struct dirty_part *part, struct range range, char *out)
{
	return read_piece(dirty, part, &(struct disk_piece){ range, out, NULL });
}

int part_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
	       const char *data)
{
	if (part->on_disk)
		return spill_write(dirty->upload.spill,
				   &(struct disk_piece){ range, (char *)data, NULL }, 1);
	memcpy(piece_of(dirty, part, buf_pin(part->buf), range).data, data, range_len(range));
	buf_unpin(part->buf);
	return 0;
}

/*
 * The part's bytes have been copied elsewhere, so free its old extent and open the part. The extent
 * of a sent part is never written to again, since a late RDMA transfer may still be reading it.
 */
static void leave_memory(struct dirty_file *dirty, struct dirty_part *part)
{
	if (part->state == PART_SENT)
		version_drop_extents(dirty->upload.new_version, part_range(dirty, part));
	memory_free_dirty(dirty->cache, part->buf);
	part->buf = NULL;
	part->state = PART_OPEN;
}

int part_move_to_extent(struct dirty_file *dirty, struct dirty_part *part, struct buf *buf)
{
	struct range used = ranges_hull(&dirty->ranges, part_range(dirty, part), true);
	struct disk_piece piece = piece_of(dirty, part, buf_pin(buf), used);
	int ret;

	buf_fault_in(buf);
	ret = range_len(used) ? read_piece(dirty, part, &piece) : 0;
	buf_unpin(buf);
	if (ret) {
		memory_free_dirty(dirty->cache, buf);
		return ret;
	}
	upload_free_disk(&dirty->upload, part);
	leave_memory(dirty, part);
	part->buf = buf;
	return 0;
}

/*
 * Write the part's dirty ranges to the spill file. The rest of @buf is left out, as it may hold
 * stale data of another file.
 */
static int write_out(struct dirty_file *dirty, struct dirty_part *part, struct buf *buf)
{
	struct range whole = part_range(dirty, part);
	struct disk_piece pieces[BATCH];
	size_t count = 0;
	int ret = 0;

	for (struct range run = whole; run.start < whole.end && !ret; run.start = run.end) {
		if (ranges_run(&dirty->ranges, (struct range){ run.start, whole.end }, &run.end))
			pieces[count++] = piece_of(dirty, part, buf, run);
		if (count && (count == BATCH || run.end == whole.end)) {
			ret = spill_write(dirty->upload.spill, pieces, count);
			count = 0;
		}
	}
	return ret;
}

static int spill_from_memory(struct dirty_file *dirty, struct dirty_part *part)
{
	struct buf *buf = pin_extent(dirty, part);
	int ret;

	if (!buf)
		return part->state == PART_SENT ? PART_DROPPED : 0;
	ret = write_out(dirty, part, buf);
	buf_unpin(buf);
	return ret;
}

static int spill_from_source(struct dirty_file *dirty, struct dirty_part *part)
{
	struct disk_piece piece = { .data = malloc(FETCH_STEP) };
	int ret = piece.data ? 0 : -ENOMEM;

	for (uint64_t off = part->range.start; off < part->range.end && !ret; off += FETCH_STEP) {
		piece.range = range_within(off, FETCH_STEP, part->range.end);
		ret = read_copied(dirty, part, &piece)
			      ?: spill_write(dirty->upload.spill, &piece, 1);
	}
	free(piece.data);
	return ret;
}

int part_move_to_disk(struct dirty_file *dirty, struct dirty_part *part)
{
	int ret = upload_ensure_spill(&dirty->upload);

	if (!ret && !part->on_disk) {
		ret = part_is_copied(part) ? spill_from_source(dirty, part)
					   : spill_from_memory(dirty, part);
		if (ret)
			spill_discard(dirty->upload.spill, part_range(dirty, part));
	}
	if (ret)
		return ret;
	upload_mark_on_disk(&dirty->upload, part);
	leave_memory(dirty, part);
	return 0;
}
