#include "test_object.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
	CANDIDATE_KEYS = 100,
	/*
	 * How many existing objects to try, since any of them may be unreadable or may change while
	 * we read it.
	 */
	CANDIDATES = 3,
};

int test_object_init(struct test_object *test, struct store *store, struct fabric *fabric,
		     size_t piece, int64_t timeout, struct err *err)
{
	*test = (struct test_object){ .fabric = fabric, .piece = piece };
	scratch_init(&test->scratch, store, timeout);
	test->expected = malloc(piece);
	if (!test->expected)
		return err_nomem(err);
	return fabric->ops->alloc_block(fabric, piece, &test->block, err);
}

void test_object_fini(struct test_object *test)
{
	if (test->block)
		test->fabric->ops->free_block(test->block);
	scratch_fini(&test->scratch);
	free(test->expected);
	free(test->key);
}

static int replace_block(struct test_object *test, struct err *err)
{
	struct fabric *fabric = test->fabric;

	fabric->ops->free_block(test->block);
	test->block = NULL;
	return fabric->ops->alloc_block(fabric, test->piece, &test->block, err);
}

int test_object_fence(struct test_object *test, struct err *err)
{
	const struct fabric_ops *ops = test->fabric->ops;

	return ops->rekey ? ops->rekey(test->block, err) : replace_block(test, err);
}

/*
 * Generate the object's bytes at @offset, a multiple of 8. Each word is the SplitMix64 hash of its
 * position, so that misplaced bytes are detected.
 */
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

/* Send @req for the test object's key, and wait. The caller frees the reply. */
static int send_request(struct test_object *test, struct store_req *req, struct err *err)
{
	req->key = test->key;
	if (req->key ? store_call(test->scratch.store, req) : scratch_call(&test->scratch, req))
		*err = req->reply.err;
	return req->reply.result;
}

static struct fabric_window window(const struct test_object *test, size_t len)
{
	return (struct fabric_window){
		.block = test->fabric == fabric_http() ? NULL : test->block,
		.addr = test->block->base,
		.len = len,
	};
}

/*
 * If @req ended in a way that may still let the server access the buffer, replace the buffer, so
 * that a late transfer cannot corrupt the next piece. Return: @ret, or -ENOMEM if the buffer could
 * not be replaced.
 */
static int replace_block_if_exposed(struct test_object *test, const struct store_req *req, int ret,
				    struct err *err)
{
	struct err why;

	if (!req->reply.exposed || replace_block(test, &why) == 0)
		return ret;
	*err = why;
	return -ENOMEM;
}

static int send_piece(struct test_object *test, struct store_req *req, uint64_t seed,
		      uint64_t offset, size_t len, struct err *err)
{
	req->data = window(test, len);
	generate(seed, offset, req->data.addr, len);
	test->written += len;
	return replace_block_if_exposed(test, req, send_request(test, req, err), err);
}

static int send_parts(struct test_object *test, struct store_req *finish, uint64_t seed,
		      struct store_part *parts, struct err *err)
{
	int ret = 0;

	for (uint64_t offset = 0; offset < finish->size && !ret; offset += test->piece) {
		struct store_req part = { .op = STORE_UPLOAD_PART,
					  .route = finish->route,
					  .upload_id = finish->upload_id,
					  .part_index = finish->part_count };

		ret = send_piece(test, &part, seed, offset, MIN(finish->size - offset, test->piece),
				 err);
		parts[finish->part_count++] = part.reply.part;
		store_req_fini(&part);
	}
	return ret;
}

static int upload(struct test_object *test, struct store_req *finish, uint64_t seed,
		  struct store_part *parts, struct err *err)
{
	struct store_req start = { .op = STORE_UPLOAD_START };
	int ret = send_request(test, &start, err);

	if (!ret) {
		finish->upload_id = start.reply.upload_id;
		finish->parts = parts;
		ret = send_parts(test, finish, seed, parts, err);
		if (!ret)
			ret = send_request(test, finish, err);
		if (ret)
			scratch_abort(&test->scratch, finish->upload_id);
	}
	store_req_fini(&start);
	return ret;
}

int test_object_write(struct test_object *test, struct store_req commit, struct err *err)
{
	struct store_part parts[TEST_OBJECT_PARTS_MAX];
	uint64_t seed;
	int ret;

	random_bytes(&seed, sizeof(seed));
	ret = commit.op == STORE_PUT ? send_piece(test, &commit, seed, 0, commit.size, err)
				     : upload(test, &commit, seed, parts, err);
	if (!ret) {
		test->object = commit.reply.object;
		test->object.size = commit.size;
		test->seed = seed;
	}
	store_req_fini(&commit);
	return ret;
}

static struct store_req get_request(const struct test_object *test, uint64_t offset,
				    struct fabric_window data, enum store_route route)
{
	return (struct store_req){ .op = STORE_GET,
				   .route = route,
				   .data = data,
				   .offset = offset,
				   .size = test->object.size,
				   .if_match = test->object.etag };
}

static int expect_piece(struct test_object *test, uint64_t offset, size_t len, struct err *err)
{
	struct fabric_window data = { .addr = test->expected, .len = len };
	struct store_req req = get_request(test, offset, data, STORE_ROUTE_HTTP);
	int ret = 0;

	if (test->key)
		ret = send_request(test, &req, err);
	else
		generate(test->seed, offset, test->expected, len);
	store_req_fini(&req);
	return ret;
}

static int compare_piece(struct test_object *test, uint64_t offset, size_t len,
			 enum store_route route, struct err *err)
{
	struct store_req req = get_request(test, offset, window(test, len), route);
	char *bytes = req.data.addr;
	int ret;

	/*
	 * Fill the buffer with wrong bytes first. It may still hold the expected bytes from the
	 * upload, and then a GET that transferred nothing would pass.
	 */
	for (size_t i = 0; i < len; i++)
		bytes[i] = ~test->expected[i];
	ret = send_request(test, &req, err);
	if (!ret && memcmp(bytes, test->expected, len) != 0)
		ret = err_set(err, -EILSEQ, "the %zu bytes at %" PRIu64 " came back changed", len,
			      offset);
	ret = replace_block_if_exposed(test, &req, ret, err);
	store_req_fini(&req);
	return ret;
}

int test_object_verify(struct test_object *test, uint64_t len, enum store_route route,
		       struct err *err)
{
	uint64_t end = MIN(len, test->object.size);
	int ret = 0;

	for (uint64_t offset = 0; offset < end && !ret; offset += test->piece) {
		size_t piece = MIN(end - offset, test->piece);

		ret = expect_piece(test, offset, piece, err);
		if (!ret)
			ret = compare_piece(test, offset, piece, route, err);
		if (ret == -EAGAIN)
			ret = compare_piece(test, offset, piece, STORE_ROUTE_HTTP, err);
		test->read += piece;
	}
	return ret;
}

static int largest_first(const void *a, const void *b)
{
	const struct store_entry *one = a, *other = b;

	return (one->object.size < other->object.size) - (one->object.size > other->object.size);
}

static int try_existing(struct test_object *test, const struct store_entry *entry, struct err *err)
{
	int ret;

	free(test->key);
	test->key = strdup(entry->name);
	if (!test->key)
		return err_nomem(err);
	test->object = entry->object;
	ret = expect_piece(test, 0, 1, err);
	return ret ? err_wrap(err, ret, "cannot read \"%s\"", entry->name) : 0;
}

static int pick_existing(struct test_object *test, struct store_page *page, struct err *err)
{
	int ret = err_set(err, -ENODATA, "found no object to read"), tries = CANDIDATES;

	if (page->count)
		qsort(page->entries, page->count, sizeof(*page->entries), largest_first);
	for (size_t i = 0; i < page->count && ret && tries; i++) {
		const struct store_entry *entry = &page->entries[i];

		if (entry->object.size && !key_is_hidden(entry->name)) {
			ret = try_existing(test, entry, err);
			tries--;
		}
	}
	return ret;
}

int test_object_use_existing(struct test_object *test, struct err *err)
{
	struct store_req list = {
		.op = STORE_LIST, .key = "", .recursive = true, .max_keys = CANDIDATE_KEYS
	};
	int ret = store_call(test->scratch.store, &list);

	if (ret)
		*err = list.reply.err;
	else
		ret = pick_existing(test, &list.reply.page, err);
	store_req_fini(&list);
	return ret;
}
