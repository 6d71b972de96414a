#include "transport/scratch_key.h"

#include <string.h>

#include "base/log.h"

void scratch_init(struct scratch *scratch, struct store *store, int64_t timeout)
{
	uint8_t id[SCRATCH_ID_SIZE];

	*scratch = (struct scratch){ .store = store, .timeout = timeout, .key = SCRATCH_PREFIX };
	random_bytes(id, sizeof(id));
	hex_encode(id, sizeof(id), scratch->key + strlen(SCRATCH_PREFIX));
}

void scratch_mark(struct scratch *scratch, const char *mark)
{
	for (char *place = scratch->key + strlen(SCRATCH_PREFIX); *mark && *place;)
		*place++ = *mark++;
}

int scratch_call(struct scratch *scratch, struct store_req *req)
{
	bool writes =
		req->op == STORE_PUT || req->op == STORE_UPLOAD_FINISH || req->op == STORE_COPY;

	req->key = scratch->key;
	req->timeout = req->timeout ?: scratch->timeout;
	store_call(scratch->store, req);
	scratch->written |= writes && req->reply.result != -EACCES;
	if (req->reply.version && (writes || (req->op == STORE_DELETE && !req->version)))
		fields_add(&scratch->versions, "", req->reply.version);
	return req->reply.result;
}

void scratch_abort(struct scratch *scratch, const char *upload_id)
{
	struct store_req req = { .op = STORE_UPLOAD_ABORT, .upload_id = upload_id };

	scratch_call(scratch, &req);
	store_report_unless_absent(&req);
	store_req_fini(&req);
}

/* Delete one version. With a NULL @version this is a plain DELETE of the key. */
static int delete_one(struct scratch *scratch, const char *version, struct err *err)
{
	struct store_req req = { .op = STORE_DELETE, .version = version };
	int ret = scratch_call(scratch, &req);

	*err = req.reply.err;
	store_req_fini(&req);
	return ret == -ENOENT ? 0 : ret;
}

static int delete_all(struct scratch *scratch, struct err *err)
{
	int ret = delete_one(scratch, NULL, err);

	for (size_t i = 0; i < scratch->versions.count && !ret; i++)
		ret = delete_one(scratch, scratch->versions.items[i].value, err);
	return ret;
}

static int delete_or_warn(struct scratch *scratch, struct err *err)
{
	int ret = delete_all(scratch, err);

	if (ret && (scratch->written || scratch->versions.count))
		log_warn("cannot remove the probe \"%s\": %s", scratch->key, err->msg);
	fields_free(&scratch->versions);
	return ret;
}

int scratch_remove(struct scratch *scratch)
{
	struct err err;
	int ret = scratch->written ? delete_all(scratch, &err) : 0;

	scratch->written = ret;
	return ret;
}

int scratch_fini(struct scratch *scratch)
{
	struct err err;
	int ret = scratch->written ? delete_or_warn(scratch, &err) : 0;

	fields_free(&scratch->versions);
	return ret;
}

/*
 * Test whether we may delete, before anything has been written. In a versioned bucket a plain
 * DELETE leaves a delete marker, and removing the marker needs the permission to delete versions.
 * So that permission is tested first.
 */
static int try_deleting(struct scratch *scratch, struct err *err)
{
	int ret;

	if (strlen(scratch->key) > scratch->store->key_max)
		return err_set(err, -ENAMETOOLONG, "the prefix leaves no room for a probe's name");
	ret = scratch->versioned ? delete_one(scratch, "null", err) : 0;
	if (!ret)
		ret = delete_or_warn(scratch, err);
	return ret ? err_wrap(err, ret, "a probe could not be deleted") : 0;
}

int scratch_may_write(struct scratch *scratch, struct err *err)
{
	if (!scratch->asked)
		scratch->refusal = try_deleting(scratch, &scratch->why);
	scratch->asked = true;
	if (scratch->refusal)
		*err = scratch->why;
	return scratch->refusal;
}

/*
 * Credentials that are not allowed to delete objects may still be allowed to abort uploads. To find
 * out, abort an upload that does not exist and see whether access is denied.
 */
int scratch_may_upload(struct scratch *scratch, struct err *err)
{
	struct store_req req = { .op = STORE_UPLOAD_ABORT, .upload_id = "none" };
	int ret = scratch_may_write(scratch, err);

	if (ret == -EACCES && scratch_call(scratch, &req) != -EACCES)
		ret = 0;
	store_req_fini(&req);
	return ret;
}
