#include "cache/tape.h"

#include <string.h>

#include "disk/spill.h"
#include "memory.h"

#define TAIL_MAX (256 * KIB)

int tape_add(struct tape *tape, const char *text)
{
	strbuf_add(&tape->tail, text, strlen(text) + 1);
	return strbuf_error(&tape->tail);
}

int tape_stow(struct tape *tape, bool or_lose)
{
	struct disk_piece piece = { { tape->tail_at, tape_len(tape) }, tape->tail.data, NULL };
	int ret;

	if (tape->tail.len < TAIL_MAX)
		return 0;
	ret = tape->spill ? 0 : spill_create(tape->cache->disk, &tape->spill);
	if (!ret)
		ret = spill_write(tape->spill, &piece, 1);
	if (ret && !or_lose)
		return ret;
	tape->lost |= ret != 0;
	tape->tail_at = piece.range.end;
	strbuf_truncate(&tape->tail, 0);
	return ret;
}

int tape_read(struct tape *tape, uint64_t *at, char out[TAPE_STRING_MAX])
{
	char stowed[1 + TAPE_STRING_MAX];
	const char *text;

	if (*at >= tape_len(tape))
		return -ENOENT;
	if (*at >= tape->tail_at) {
		text = tape->tail.data + (*at - tape->tail_at);
	} else {
		struct range range = { *at - !!*at, MIN(*at + TAPE_STRING_MAX, tape->tail_at) };
		int ret = tape->lost ? -ENOSPC
				     : spill_read(tape->spill,
						  &(struct disk_piece){ range, stowed, NULL }, 1);

		if (ret)
			return ret;
		stowed[range_len(range) - 1] = '\0';
		text = stowed + !!*at;
	}
	if (*at && *at != tape->tail_at && text[-1])
		return -EINVAL;
	*at += stpcpy(out, text) - out + 1;
	return 0;
}

void tape_clear(struct tape *tape)
{
	spill_destroy(tape->spill);
	strbuf_free(&tape->tail);
	*tape = (struct tape){ .cache = tape->cache };
}
