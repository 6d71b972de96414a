#include "contents.h"

#include <stdlib.h>

#define STEP MIB

int contents_verify(struct change *change)
{
	int ret = change->verified ? 0 : journal_extent_verify(&change->data);

	change->verified = !ret;
	return ret;
}

static int fetch_source(struct journal *journal, const struct change *change, struct range range,
			char *out)
{
	struct store_req get = { .op = STORE_GET,
				 .key = change->source,
				 .if_match = change->source_etag,
				 .route = STORE_ROUTE_HTTP,
				 .data = { NULL, out, range_len(range) },
				 .offset = range.start,
				 .size = change->object.size };
	int ret = store_call(journal->inner, &get);

	if (ret && !get.reply.expired && ret != -ECANCELED && ret != -ENOMEM)
		ret = -ENODATA;
	store_req_fini(&get);
	return ret;
}

int contents_read(struct journal *journal, const struct change *change, struct range range,
		  char *out)
{
	if (change->kind == CHANGE_PUT)
		return journal_extent_read(&change->data, range.start, range_len(range), out);
	return fetch_source(journal, change, range, out);
}

static int copy_contents(struct journal *journal, struct change *change, struct kept_writer *writer)
{
	char *bytes = malloc(STEP);
	int ret = bytes ? 0 : -ENOMEM;

	for (uint64_t off = 0; off < change->object.size && !ret; off += STEP) {
		struct range range = range_within(off, STEP, change->object.size);

		ret = contents_read(journal, change, range, bytes)
			      ?: kept_writer_write(writer, range, bytes);
	}
	free(bytes);
	return ret;
}

int contents_save(struct journal *journal, struct change *change, struct kept_writer *out)
{
	int ret;

	if (change->kind == CHANGE_PUT)
		ret = contents_verify(change);
	else
		ret = etag_is_provisional(change->source_etag) ? -ENODATA : 0;
	ret = ret ?: kept_writer_begin(journal->cache->disk, change->object.size, out);
	if (!ret) {
		ret = copy_contents(journal, change, out);
		if (ret)
			kept_writer_end(out);
	}
	return ret == -EBADMSG ? -ENODATA : ret;
}
