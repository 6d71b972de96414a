/*
 * Finding a fabric that both ends have.
 *
 * A token PUT has no body, so a server that ignores the token stores an empty object and says
 * 200. Each operation therefore has to be proved, on a scratch key, before a user's key gets a
 * token. A token GET is harmless and comes first, so most stores that know nothing of tokens
 * are found out without a write.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "client.h"

#define SCRATCH_PREFIX ".s3rdmafs-probe-"
#define PROBE_TIMEOUT (10 * SEC)

enum {
	PROBE_SIZE = 4096,
	SAMPLE_KEYS = 16,
	SCRATCH_ID_SIZE = 12
};

/* Each transfer has its own window, as one that fails may still be reached later. */
enum window {
	WINDOW_PATTERN,
	WINDOW_BY_HTTP,
	WINDOW_BY_TOKEN,
	WINDOWS
};

struct probe {
	struct s3 *s3;
	struct fabric_block *block;
	bool read_only;
	char scratch[sizeof(SCRATCH_PREFIX) + 2 * SCRATCH_ID_SIZE];
	bool wrote_scratch;
	struct err *err;
};

static char *window_addr(const struct probe *probe, enum window window)
{
	return probe->block->base + window * PROBE_SIZE;
}

static struct store_req transfer(const struct probe *probe, enum store_op op, const char *key,
				 enum window window, enum store_route route)
{
	return (struct store_req){
		.op = op,
		.key = key,
		.route = route,
		.data = { probe->block, window_addr(probe, window), PROBE_SIZE },
	};
}

/* The caller frees the reply, if it can have anything to free. */
static int call(struct probe *probe, struct store_req *req)
{
	req->timeout = MIN(probe->s3->config.timeout, PROBE_TIMEOUT);
	if (store_call(&probe->s3->store, req))
		*probe->err = req->reply.err;
	return req->reply.result;
}

static int read_start(struct probe *probe, const char *key, const struct store_object *object,
		      enum window window)
{
	struct store_req req =
		transfer(probe, STORE_GET, key, window,
			 window == WINDOW_BY_TOKEN ? STORE_ROUTE_PROBE : STORE_ROUTE_HTTP);

	req.data.len = MIN(object->size, PROBE_SIZE);
	req.size = object->size;
	req.if_match = object->etag;
	return call(probe, &req);
}

/* Return: 0 if proved; -ENODATA if this object could not settle it; else the failure. */
static int prove_get_with(struct probe *probe, const char *key, const struct store_object *object)
{
	const char *expected = window_addr(probe, WINDOW_BY_HTTP);
	char *got = window_addr(probe, WINDOW_BY_TOKEN);
	size_t len = MIN(object->size, PROBE_SIZE);
	int ret;

	if (read_start(probe, key, object, WINDOW_BY_HTTP))
		return -ENODATA;
	for (size_t i = 0; i < len; i++)
		got[i] = ~expected[i];
	ret = read_start(probe, key, object, WINDOW_BY_TOKEN);
	if (ret == -ENOENT || ret == -ESTALE)
		return -ENODATA;
	if (!ret && memcmp(got, expected, len) != 0)
		return err_set(probe->err, -EIO, "a token GET brought the wrong bytes");
	return ret;
}

static int write_scratch(struct probe *probe, enum store_route route, struct store_object *out)
{
	struct store_req req = transfer(probe, STORE_PUT, probe->scratch, WINDOW_PATTERN, route);
	int ret;

	random_bytes(req.data.addr, req.data.len);
	ret = call(probe, &req);
	probe->wrote_scratch |= ret != -EACCES;
	*out = req.reply.object;
	out->size = req.data.len;
	return ret;
}

static int prove_get(struct probe *probe)
{
	struct store_req list = {
		.op = STORE_LIST, .key = "", .recursive = true, .max_keys = SAMPLE_KEYS
	};
	const struct store_page *page = &list.reply.page;
	struct store_object scratch;
	int ret = -ENODATA;

	if (call(probe, &list) == 0)
		for (size_t i = 0; i < page->count && ret == -ENODATA; i++)
			if (page->entries[i].object.size)
				ret = prove_get_with(probe, page->entries[i].name,
						     &page->entries[i].object);
	store_req_fini(&list);
	if (ret != -ENODATA)
		return ret;
	if (probe->read_only)
		return err_set(probe->err, ret, "a read-only mount needs an object to probe with");
	if (write_scratch(probe, STORE_ROUTE_HTTP, &scratch))
		return err_wrap(probe->err, ret,
				"found no object to probe with, and cannot write one");
	return prove_get_with(probe, probe->scratch, &scratch);
}

static int prove_put(struct probe *probe)
{
	struct store_object object;
	int ret = write_scratch(probe, STORE_ROUTE_PROBE, &object);

	if (!ret)
		ret = read_start(probe, probe->scratch, &object, WINDOW_BY_HTTP);
	if (!ret && memcmp(window_addr(probe, WINDOW_BY_HTTP), window_addr(probe, WINDOW_PATTERN),
			   PROBE_SIZE) != 0)
		return err_set(probe->err, -EIO, "a token PUT stored the wrong bytes");
	return ret;
}

static int prove_part(struct probe *probe)
{
	struct store_req start = { .op = STORE_UPLOAD_START, .key = probe->scratch };
	struct store_req part = transfer(probe, STORE_UPLOAD_PART, probe->scratch, WINDOW_PATTERN,
					 STORE_ROUTE_PROBE);
	struct store_req abort = { .op = STORE_UPLOAD_ABORT, .key = probe->scratch };
	int ret = call(probe, &start);

	if (!ret) {
		part.upload_id = abort.upload_id = start.reply.upload_id;
		ret = call(probe, &part);
		if (call(probe, &abort))
			store_report(&abort);
	}
	store_req_fini(&start);
	return ret;
}

static void prove_write(struct probe *probe, enum store_op op, int (*prove)(struct probe *probe))
{
	probe->s3->tokens.proved[op] = prove(probe) == 0;
	if (!probe->s3->tokens.proved[op])
		log_info("%s goes by HTTP: %s", store_op_name(op), probe->err->msg);
}

static void remove_scratch(struct probe *probe)
{
	struct store_req req = { .op = STORE_DELETE,
				 .key = probe->scratch,
				 .timeout = PROBE_TIMEOUT };

	if (probe->wrote_scratch && store_call(&probe->s3->store, &req) &&
	    req.reply.result != -ENOENT)
		store_report(&req);
}

static int prove_fabric(struct s3 *s3, bool read_only, struct err *err)
{
	struct probe probe = {
		.s3 = s3, .read_only = read_only, .scratch = SCRATCH_PREFIX, .err = err
	};
	struct fabric *fabric = s3->tokens.fabric;
	uint8_t id[SCRATCH_ID_SIZE];
	int ret = fabric->ops->provide(fabric, WINDOWS * PROBE_SIZE, &probe.block, err);

	if (ret)
		return ret;
	random_bytes(id, sizeof(id));
	hex_encode(id, sizeof(id), probe.scratch + strlen(SCRATCH_PREFIX));
	ret = prove_get(&probe);
	s3->tokens.proved[STORE_GET] = !ret;
	if (!ret && !read_only) {
		prove_write(&probe, STORE_UPLOAD_PART, prove_part);
		prove_write(&probe, STORE_PUT, prove_put);
	}
	fabric->ops->withdraw(probe.block);
	remove_scratch(&probe);
	return ret;
}

static int try_fabric(struct s3 *s3, const struct fabric_ops *ops,
		      const struct s3_rdma_config *config, struct err *err)
{
	struct fabric_config fabric_config = {
		.local = s3->local,
		.peer = s3->peer,
		.rdma_addr = config->rdma_addr,
		.fast_only = !config->fabric,
	};
	int ret = ops->open(&fabric_config, &s3->tokens.fabric, err);

	if (!ret)
		ret = prove_fabric(s3, config->read_only, err);
	if (ret)
		s3_drop_fabric(s3, err->msg);
	return ret;
}

int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err)
{
	struct strbuf reasons = { 0 };
	int ret = 0;

	if (config->fabric) {
		ret = try_fabric(s3, config->fabric, config, err);
		if (ret)
			err_prefix(err, "cannot use rdma=%s", config->fabric->name);
	} else {
		const struct fabric_ops *const *ops = fabric_table;

		for (; *ops && try_fabric(s3, *ops, config, err); ops++)
			strbuf_printf(&reasons, "%s%s: %s", reasons.len ? "; " : "", (*ops)->name,
				      err->msg);
		if (!*ops)
			s3_drop_fabric(s3, strbuf_str(&reasons));
	}
	strbuf_free(&reasons);
	/* The payload counters are for users' data. */
	s3->rdma_get_bytes = s3->rdma_put_bytes = s3->http_get_bytes = s3->http_put_bytes = 0;
	return ret;
}
