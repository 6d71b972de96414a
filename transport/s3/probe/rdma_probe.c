#include "rdma_probe.h"

#include <string.h>

enum {
	WINDOWS = 16, /* buffers for tokens; more than the probes of one fabric need */
	/* How many existing objects to try, as one may be unreadable or change meanwhile. */
	SAMPLES = 2,
	SAMPLE_KEYS = 100,
};

/*
 * Make a request with an RDMA token, whose buffer (its window) holds @bytes. Each request gets a
 * fresh buffer, because the server may still access the buffer of a request that failed.
 */
static struct store_req token_request(struct probe *probe, enum store_op op, const char *bytes,
				      size_t len)
{
	char *window = probe->block->base + probe->windows++ % WINDOWS * PROBE_SIZE;

	memcpy(window, bytes, len);
	return (struct store_req){ .op = op,
				   .route = STORE_ROUTE_PROBE,
				   .data = { probe->block, window, len } };
}

/* Read the first bytes of @object with the GET @req. */
static int read_start(struct probe *probe, struct store_req req, const char *key,
		      const struct store_object *object, struct err *err)
{
	req.key = key;
	req.size = object->size;
	req.if_match = object->etag;
	return probe_call(probe, &req, NULL, err);
}

static int read_by_http(struct probe *probe, const char *key, const struct store_object *object,
			char *out, struct err *err)
{
	struct store_req req = { .op = STORE_GET,
				 .data = { .addr = out, .len = MIN(object->size, PROBE_SIZE) } };

	return read_start(probe, req, key, object, err);
}

/*
 * Read an object by HTTP and by token, and compare. The RDMA buffer is first filled with the
 * complement of the expected bytes, so a server that writes nothing is caught.
 */
static int prove_get_with(struct probe *probe, const char *key, const struct store_object *object,
			  struct err *err)
{
	size_t len = MIN(object->size, PROBE_SIZE);
	char expected[PROBE_SIZE], opposite[PROBE_SIZE];
	struct store_req req;
	int ret;

	if (read_by_http(probe, key, object, expected, err))
		return PROBE_UNTRIED;
	for (size_t i = 0; i < len; i++)
		opposite[i] = ~expected[i];
	req = token_request(probe, STORE_GET, opposite, len);
	ret = read_start(probe, req, key, object, err);
	if (ret == -ENOENT || ret == -ESTALE)
		return PROBE_UNTRIED;
	if (!ret && memcmp(req.data.addr, expected, len) != 0)
		return err_set(err, -EIO, "a token GET brought the wrong bytes");
	return ret;
}

/* Probe GET with objects that exist already, so that nothing has to be written. */
static int prove_get_with_sample(struct probe *probe, struct err *err)
{
	struct store_req list = {
		.op = STORE_LIST, .key = "", .recursive = true, .max_keys = SAMPLE_KEYS
	};
	const struct store_page *page = &list.reply.page;
	int ret = PROBE_UNTRIED, tries = probe_send(probe, &list, err) ? 0 : SAMPLES;

	for (size_t i = 0; tries && i < page->count && ret == PROBE_UNTRIED; i++) {
		const struct store_entry *entry = &page->entries[i];

		if (entry->object.size && !key_is_hidden(entry->name)) {
			ret = prove_get_with(probe, entry->name, &entry->object, err);
			tries--;
		}
	}
	store_req_fini(&list);
	return ret;
}

static int may_write(struct probe *probe, int (*ask)(struct scratch *scratch, struct err *err),
		     struct err *err)
{
	if (probe->read_only)
		return err_set(err, PROBE_UNTRIED, "the mount is read-only");
	return ask(&probe->scratch, err) ? PROBE_UNTRIED : 0;
}

static int probe_get(struct probe *probe, struct err *err)
{
	char bytes[PROBE_SIZE];
	struct store_req put = { .op = STORE_PUT, .data = { .addr = bytes, .len = PROBE_SIZE } };
	struct store_object object;
	int ret = prove_get_with_sample(probe, err);

	if (ret != PROBE_UNTRIED)
		return ret;
	random_bytes(bytes, sizeof(bytes));
	if (may_write(probe, scratch_may_write, err) || probe_call(probe, &put, &object, err))
		return err_wrap(err, ret, "found no object to probe with, and cannot write one");
	return prove_get_with(probe, NULL, &object, err);
}

static int expect_stored(struct probe *probe, const struct store_object *object,
			 const char *expected, struct err *err)
{
	char stored[PROBE_SIZE];

	if (read_by_http(probe, NULL, object, stored, err))
		return err_wrap(err, -EIO, "cannot read back what a token stored");
	if (memcmp(stored, expected, PROBE_SIZE) != 0)
		return err_set(err, -EIO, "a token upload stored the wrong bytes");
	return 0;
}

static int try_put(struct probe *probe, enum store_route route, struct err *err)
{
	struct store_object object;
	char bytes[PROBE_SIZE];
	struct store_req put;
	int ret = may_write(probe, scratch_may_write, err);

	if (ret)
		return ret;
	random_bytes(bytes, sizeof(bytes));
	put = token_request(probe, STORE_PUT, bytes, sizeof(bytes));
	put.route = route;
	ret = probe_call(probe, &put, &object, err);
	return ret ? ret : expect_stored(probe, &object, bytes, err);
}

/*
 * Send a part, complete the upload and read it back. If we are not allowed to delete the resulting
 * object, the upload is not completed. The reply to the UploadPart is then the only evidence that
 * the token worked.
 */
static int prove_part_of(struct probe *probe, const char *upload_id, enum store_route route,
			 bool *completed, struct err *err)
{
	struct store_req part, finish = { .op = STORE_UPLOAD_FINISH,
					  .upload_id = upload_id,
					  .parts = &part.reply.part,
					  .part_count = 1 };
	struct store_object object;
	char bytes[PROBE_SIZE];
	int ret;

	random_bytes(bytes, sizeof(bytes));
	part = token_request(probe, STORE_UPLOAD_PART, bytes, sizeof(bytes));
	part.route = route;
	part.upload_id = upload_id;
	ret = probe_send(probe, &part, err);
	if (!ret && scratch_may_write(&probe->scratch, err) == 0) {
		ret = probe_call(probe, &finish, &object, err);
		*completed = !ret;
	}
	store_req_fini(&part);
	return *completed ? expect_stored(probe, &object, bytes, err) : ret;
}

static int try_upload(struct probe *probe, enum store_route route, struct err *err)
{
	struct store_req start = { .op = STORE_UPLOAD_START };
	bool completed = false;
	int ret = may_write(probe, scratch_may_upload, err);

	if (!ret)
		ret = probe_send(probe, &start, err);
	if (!ret)
		ret = prove_part_of(probe, start.reply.upload_id, route, &completed, err);
	if (start.reply.upload_id && !completed)
		scratch_abort(&probe->scratch, start.reply.upload_id);
	store_req_fini(&start);
	return ret;
}

/* Try UploadPart and PUT by token. Return: how many of the two work. */
static unsigned try_writes(struct probe *probe, struct err *why_not, int *results)
{
	results[STORE_UPLOAD_PART] =
		try_upload(probe, STORE_ROUTE_PROBE, &why_not[STORE_UPLOAD_PART]);
	results[STORE_PUT] = try_put(probe, STORE_ROUTE_PROBE, &why_not[STORE_PUT]);
	return !results[STORE_UPLOAD_PART] + !results[STORE_PUT];
}

/* Whether both PUT and multipart uploads work by HTTP with the currently chosen checksum. */
static bool takes_checksum(struct probe *probe)
{
	struct err err;

	return !try_put(probe, STORE_ROUTE_HTTP, &err) &&
	       !try_upload(probe, STORE_ROUTE_HTTP, &err);
}

/*
 * Probe the writes, first with the kind of checksum that the fabric's servers expect, and then with
 * the configured kind. Uploads by HTTP will carry the same kind. So the fabric's kind is kept only
 * if both PUT and UploadPart work with it, by RDMA or else by HTTP.
 */
static void prove_writes(struct probe *probe, enum checksum_kind *checksum, struct err *why_not,
			 int *results)
{
	enum checksum_kind expected = probe->s3->dialect.fabric->ops->checksum;

	if (checksum && expected && expected != *checksum) {
		enum checksum_kind usual = *checksum;
		unsigned proved;

		*checksum = expected;
		proved = try_writes(probe, why_not, results);
		if (proved == 2 || (proved && takes_checksum(probe)))
			return;
		*checksum = usual;
	}
	try_writes(probe, why_not, results);
}

/*
 * A GET is harmless, so it is tried first. If the GET shows that the server does not know the
 * fabric, or cannot reach us over it, the write probes are skipped.
 */
int probe_tokens(struct probe *probe, enum checksum_kind *checksum, struct s3_token_proof *proof,
		 int results[STORE_OPS])
{
	struct fabric *fabric = probe->s3->dialect.fabric;
	struct err *why_not = proof->why_not;
	int ret = fabric->ops->alloc_block(fabric, WINDOWS * PROBE_SIZE, &probe->block,
					   &why_not[STORE_GET]);
	int get;

	probe->windows = 0;
	get = ret ?: probe_get(probe, &why_not[STORE_GET]);
	results[STORE_GET] = results[STORE_PUT] = results[STORE_UPLOAD_PART] = get;
	why_not[STORE_PUT] = why_not[STORE_UPLOAD_PART] = why_not[STORE_GET];
	if (ret)
		return ret;
	if (!get || get == -EOPNOTSUPP || get == PROBE_UNTRIED)
		prove_writes(probe, checksum, why_not, results);
	fabric->ops->free_block(probe->block);
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		proof->proved[*op] = !results[*op];
		proof->count += !results[*op];
	}
	return 0;
}
