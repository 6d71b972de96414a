/* A list of strings whose tail is in memory, and whose older strings are in a spill file. */
#include "cache/name_spool.h"

#include <string.h>

#include "cache_state.h"
#include "disk/spill.h"

#define TAIL_MAX (256 * KIB)

int name_spool_add(struct name_spool *spool, const char *text)
{
	strbuf_add(&spool->tail, text, strlen(text) + 1);
	return strbuf_error(&spool->tail);
}

int name_spool_spill(struct name_spool *spool, bool or_lose)
{
	struct disk_piece piece = { { spool->tail_at, name_spool_len(spool) },
				    spool->tail.data,
				    NULL };
	int ret;

	if (spool->tail.len < TAIL_MAX)
		return 0;
	ret = spool->spill ? 0 : spill_create(spool->cache->disk, &spool->spill);
	if (!ret)
		ret = spill_write(spool->spill, &piece, 1);
	if (ret && !or_lose)
		return ret;
	spool->lost |= ret != 0;
	spool->tail_at = piece.range.end;
	strbuf_truncate(&spool->tail, 0);
	return ret;
}

int name_spool_read(struct name_spool *spool, uint64_t *at, char out[NAME_SPOOL_STRING_MAX])
{
	char from_disk[1 + NAME_SPOOL_STRING_MAX];
	const char *text;

	if (*at >= name_spool_len(spool))
		return -ENOENT;
	if (*at >= spool->tail_at) {
		text = spool->tail.data + (*at - spool->tail_at);
	} else {
		/* Also read the preceding byte. It is a NUL if *@at is the start of a string. */
		struct range range = { *at - !!*at,
				       MIN(*at + NAME_SPOOL_STRING_MAX, spool->tail_at) };
		int ret = spool->lost
				  ? -ENOSPC
				  : spill_read(spool->spill,
					       &(struct disk_piece){ range, from_disk, NULL }, 1);

		if (ret)
			return ret;
		from_disk[range_len(range) - 1] = '\0';
		text = from_disk + !!*at;
	}
	if (*at && *at != spool->tail_at && text[-1])
		return -EINVAL;
	*at += stpcpy(out, text) - out + 1;
	return 0;
}

void name_spool_clear(struct name_spool *spool)
{
	spill_destroy(spool->spill);
	strbuf_free(&spool->tail);
	*spool = (struct name_spool){ .cache = spool->cache };
}
