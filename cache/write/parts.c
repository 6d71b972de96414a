/* The parts of a draft, and moving their bytes between extents and the spill file. */
#include "parts.h"

#include <stdlib.h>
#include <string.h>

enum {
	BATCH = 64
};

struct part *part_find(struct draft *draft, unsigned index)
{
	struct part *part = index < draft->slots ? draft->parts[index] : NULL;

	if (part)
		upload_settle(&draft->upload, part);
	return part;
}

struct part *part_get(struct draft *draft, unsigned index)
{
	if (index >= draft->slots) {
		unsigned slots = MAX(index + 1, 2 * draft->slots);
		struct part **parts = reallocarray(draft->parts, slots, sizeof(struct part *));

		if (!parts)
			return NULL;
		memset(parts + draft->slots, 0, (slots - draft->slots) * sizeof(struct part *));
		draft->parts = parts;
		draft->slots = slots;
	}
	if (!draft->parts[index]) {
		draft->parts[index] = calloc(1, sizeof(struct part));
		if (draft->parts[index])
			draft->parts[index]->index = index;
	}
	return part_find(draft, index);
}

void parts_free(struct draft *draft, unsigned from_index)
{
	for (unsigned i = from_index; i < draft->slots; i++) {
		struct part *part = part_find(draft, i);

		if (!part)
			continue;
		memory_free_dirty(draft->cache, part->buf);
		upload_leave_disk(&draft->upload, part);
		free(part);
		draft->parts[i] = NULL;
	}
}

/* Return: the extent that has the part's bytes, pinned; or NULL. */
static struct buf *pin_extent(struct draft *draft, struct part *part)
{
	if (part->state == PART_SENT)
		return part->sent ? buf_pin(part->sent)
				  : version_peek(draft->upload.next, part_range(draft, part));
	return part->buf ? buf_pin(part->buf) : NULL;
}

/* @buf is pinned, and mirrors @part. */
static struct disk_piece piece_of(struct draft *draft, struct part *part, struct buf *buf,
				  struct range range)
{
	return (struct disk_piece){ range,
				    buf->data + (range.start - part_range(draft, part).start),
				    buf };
}

static int read_piece(struct draft *draft, struct part *part, const struct disk_piece *piece)
{
	struct buf *buf = pin_extent(draft, part);

	if (!buf)
		return part->on_disk ? spill_read(draft->upload.spill, piece, 1) : DRAFT_DROPPED;
	memcpy(piece->data, piece_of(draft, part, buf, piece->range).data, range_len(piece->range));
	buf_unpin(buf);
	return 0;
}

int part_read(struct draft *draft, struct part *part, struct range range, char *out)
{
	return read_piece(draft, part, &(struct disk_piece){ range, out, NULL });
}

int part_write(struct draft *draft, struct part *part, struct range range, const char *data)
{
	if (part->on_disk)
		return spill_write(draft->upload.spill,
				   &(struct disk_piece){ range, (char *)data, NULL }, 1);
	memcpy(piece_of(draft, part, buf_pin(part->buf), range).data, data, range_len(range));
	buf_unpin(part->buf);
	return 0;
}

/* The bytes are elsewhere now. A late token may still be reading the extent that was sent. */
static void leave_memory(struct draft *draft, struct part *part)
{
	if (part->state == PART_SENT)
		version_forget(draft->upload.next, part_range(draft, part));
	memory_free_dirty(draft->cache, part->buf);
	part->buf = NULL;
	part->state = PART_OPEN;
}

int part_move_to_extent(struct draft *draft, struct part *part, struct buf *buf)
{
	struct range used = ranges_hull(&draft->dirty, part_range(draft, part), true);
	struct disk_piece piece = piece_of(draft, part, buf_pin(buf), used);
	int ret;

	buf_fault_in(buf);
	ret = range_len(used) ? read_piece(draft, part, &piece) : 0;
	buf_unpin(buf);
	if (ret) {
		memory_free_dirty(draft->cache, buf);
		return ret;
	}
	upload_leave_disk(&draft->upload, part);
	leave_memory(draft, part);
	part->buf = buf;
	return 0;
}

/* Only what is dirty: the rest of an extent may be another file's. */
static int write_out(struct draft *draft, struct part *part, struct buf *buf)
{
	struct range whole = part_range(draft, part);
	struct disk_piece pieces[BATCH];
	size_t count = 0;
	int ret = 0;

	for (struct range run = whole; run.start < whole.end && !ret; run.start = run.end) {
		if (ranges_run(&draft->dirty, (struct range){ run.start, whole.end }, &run.end))
			pieces[count++] = piece_of(draft, part, buf, run);
		if (count && (count == BATCH || run.end == whole.end)) {
			ret = spill_write(draft->upload.spill, pieces, count);
			count = 0;
		}
	}
	return ret;
}

int part_move_to_disk(struct draft *draft, struct part *part)
{
	int ret = upload_need_spill(&draft->upload);

	if (!ret && !part->on_disk) {
		struct buf *buf = pin_extent(draft, part);

		if (!buf && part->state == PART_SENT)
			return DRAFT_DROPPED;
		ret = buf ? write_out(draft, part, buf) : 0;
		buf_unpin(buf);
		if (ret)
			spill_discard(draft->upload.spill, part_range(draft, part));
	}
	if (ret)
		return ret;
	upload_claim_disk(&draft->upload, part);
	leave_memory(draft, part);
	return 0;
}
