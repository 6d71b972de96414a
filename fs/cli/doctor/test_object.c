#include "test_object.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
	CANDIDATE_KEYS = 100,
	CANDIDATES = 3, /* objects to try; they may be unreadable, or change under us */
};

int specimen_init(struct specimen *specimen, struct store *store, struct fabric *fabric,
		  size_t piece, int64_t timeout, struct err *err)
{
	*specimen = (struct specimen){ .fabric = fabric, .piece = piece };
	scratch_init(&specimen->scratch, store, timeout);
	specimen->expected = malloc(piece);
	if (!specimen->expected)
		return err_nomem(err);
	return fabric->ops->provide(fabric, piece, &specimen->block, err);
}

void specimen_fini(struct specimen *specimen)
{
	if (specimen->block)
		specimen->fabric->ops->withdraw(specimen->block);
	scratch_fini(&specimen->scratch);
	free(specimen->expected);
	free(specimen->key);
}

static int replace_block(struct specimen *specimen, struct err *err)
{
	struct fabric *fabric = specimen->fabric;

	fabric->ops->withdraw(specimen->block);
	specimen->block = NULL;
	return fabric->ops->provide(fabric, specimen->piece, &specimen->block, err);
}

int specimen_fence(struct specimen *specimen, struct err *err)
{
	const struct fabric_ops *ops = specimen->fabric->ops;

	return ops->rekey ? ops->rekey(specimen->block, err) : replace_block(specimen, err);
}

/* SplitMix64 of each word's position, so that bytes in the wrong place show. @offset is aligned. */
static void generate(uint64_t seed, uint64_t offset, char *out, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = seed + (offset + at) * 0x9e3779b97f4a7c15;

		word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
		word = (word ^ word >> 27) * 0x94d049bb133111eb;
		word ^= word >> 31;
		memcpy(out + at, &word, MIN(sizeof(word), len - at));
	}
}

/* The caller frees the reply. */
static int call(struct specimen *specimen, struct store_req *req, struct err *err)
{
	req->key = specimen->key;
	if (req->key ? store_call(specimen->scratch.store, req)
		     : scratch_call(&specimen->scratch, req))
		*err = req->reply.err;
	return req->reply.result;
}

static struct fabric_window window(const struct specimen *specimen, size_t len)
{
	return (struct fabric_window){
		.block = specimen->fabric == fabric_http() ? NULL : specimen->block,
		.addr = specimen->block->base,
		.len = len,
	};
}

/* A late transfer must not spoil the next piece. Return: @ret, unless no block is left. */
static int retire_if_exposed(struct specimen *specimen, const struct store_req *req, int ret,
			     struct err *err)
{
	struct err why;

	if (!req->reply.exposed || replace_block(specimen, &why) == 0)
		return ret;
	*err = why;
	return -ENOMEM;
}

static int send_piece(struct specimen *specimen, struct store_req *req, uint64_t seed,
		      uint64_t offset, size_t len, struct err *err)
{
	req->data = window(specimen, len);
	generate(seed, offset, req->data.addr, len);
	specimen->written += len;
	return retire_if_exposed(specimen, req, call(specimen, req, err), err);
}

static int send_parts(struct specimen *specimen, struct store_req *finish, uint64_t seed,
		      struct store_part *parts, struct err *err)
{
	int ret = 0;

	for (uint64_t offset = 0; offset < finish->size && !ret; offset += specimen->piece) {
		struct store_req part = { .op = STORE_UPLOAD_PART,
					  .route = finish->route,
					  .upload_id = finish->upload_id,
					  .part_index = finish->part_count };

		ret = send_piece(specimen, &part, seed, offset,
				 MIN(finish->size - offset, specimen->piece), err);
		parts[finish->part_count++] = part.reply.part;
		store_req_fini(&part);
	}
	return ret;
}

static int upload(struct specimen *specimen, struct store_req *finish, uint64_t seed,
		  struct store_part *parts, struct err *err)
{
	struct store_req start = { .op = STORE_UPLOAD_START };
	int ret = call(specimen, &start, err);

	if (!ret) {
		finish->upload_id = start.reply.upload_id;
		finish->parts = parts;
		ret = send_parts(specimen, finish, seed, parts, err);
		if (!ret)
			ret = call(specimen, finish, err);
		if (ret)
			scratch_abort(&specimen->scratch, finish->upload_id);
	}
	store_req_fini(&start);
	return ret;
}

int specimen_write(struct specimen *specimen, struct store_req commit, struct err *err)
{
	struct store_part parts[SPECIMEN_PARTS_MAX];
	uint64_t seed;
	int ret;

	random_bytes(&seed, sizeof(seed));
	ret = commit.op == STORE_PUT ? send_piece(specimen, &commit, seed, 0, commit.size, err)
				     : upload(specimen, &commit, seed, parts, err);
	if (!ret) {
		specimen->object = commit.reply.object;
		specimen->object.size = commit.size;
		specimen->seed = seed;
	}
	store_req_fini(&commit);
	return ret;
}

static struct store_req get_request(const struct specimen *specimen, uint64_t offset,
				    struct fabric_window data, enum store_route route)
{
	return (struct store_req){ .op = STORE_GET,
				   .route = route,
				   .data = data,
				   .offset = offset,
				   .size = specimen->object.size,
				   .if_match = specimen->object.etag };
}

static int expect_piece(struct specimen *specimen, uint64_t offset, size_t len, struct err *err)
{
	struct fabric_window data = { .addr = specimen->expected, .len = len };
	struct store_req req = get_request(specimen, offset, data, STORE_ROUTE_HTTP);
	int ret = 0;

	if (specimen->key)
		ret = call(specimen, &req, err);
	else
		generate(specimen->seed, offset, specimen->expected, len);
	store_req_fini(&req);
	return ret;
}

static int compare_piece(struct specimen *specimen, uint64_t offset, size_t len,
			 enum store_route route, struct err *err)
{
	struct store_req req = get_request(specimen, offset, window(specimen, len), route);
	char *bytes = req.data.addr;
	int ret;

	for (size_t i = 0; i < len; i++) /* the block may still hold the right ones */
		bytes[i] = ~specimen->expected[i];
	ret = call(specimen, &req, err);
	if (!ret && memcmp(bytes, specimen->expected, len) != 0)
		ret = err_set(err, -EILSEQ, "the %zu bytes at %" PRIu64 " came back changed", len,
			      offset);
	ret = retire_if_exposed(specimen, &req, ret, err);
	store_req_fini(&req);
	return ret;
}

int specimen_verify(struct specimen *specimen, uint64_t len, enum store_route route,
		    struct err *err)
{
	uint64_t end = MIN(len, specimen->object.size);
	int ret = 0;

	for (uint64_t offset = 0; offset < end && !ret; offset += specimen->piece) {
		size_t piece = MIN(end - offset, specimen->piece);

		ret = expect_piece(specimen, offset, piece, err);
		if (!ret)
			ret = compare_piece(specimen, offset, piece, route, err);
		if (ret == -EAGAIN)
			ret = compare_piece(specimen, offset, piece, STORE_ROUTE_HTTP, err);
		specimen->read += piece;
	}
	return ret;
}

static int largest_first(const void *a, const void *b)
{
	const struct store_entry *one = a, *other = b;

	return (one->object.size < other->object.size) - (one->object.size > other->object.size);
}

static int borrow_entry(struct specimen *specimen, const struct store_entry *entry, struct err *err)
{
	int ret;

	free(specimen->key);
	specimen->key = strdup(entry->name);
	if (!specimen->key)
		return err_nomem(err);
	specimen->object = entry->object;
	ret = expect_piece(specimen, 0, 1, err);
	return ret ? err_wrap(err, ret, "cannot read \"%s\"", entry->name) : 0;
}

static int borrow_from(struct specimen *specimen, struct store_page *page, struct err *err)
{
	int ret = err_set(err, -ENODATA, "found no object to read"), tries = CANDIDATES;

	if (page->count)
		qsort(page->entries, page->count, sizeof(*page->entries), largest_first);
	for (size_t i = 0; i < page->count && ret && tries; i++) {
		const struct store_entry *entry = &page->entries[i];

		if (entry->object.size && !skip_prefix(entry->name, SCRATCH_PREFIX)) {
			ret = borrow_entry(specimen, entry, err);
			tries--;
		}
	}
	return ret;
}

int specimen_borrow(struct specimen *specimen, struct err *err)
{
	struct store_req list = {
		.op = STORE_LIST, .key = "", .recursive = true, .max_keys = CANDIDATE_KEYS
	};
	int ret = store_call(specimen->scratch.store, &list);

	if (ret)
		*err = list.reply.err;
	else
		ret = borrow_from(specimen, &list.reply.page, err);
	store_req_fini(&list);
	return ret;
}
