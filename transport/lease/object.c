#include "object.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"

#define FORMAT "1"
#define META_OWNER STORE_USER_META "s3rdmafs-lease-owner"
#define META_TERM STORE_USER_META "s3rdmafs-lease-term"
#define META_REPLACES STORE_USER_META "s3rdmafs-lease-replaces"
#define META_FORMAT STORE_USER_META "s3rdmafs-lease"

void lease_owner_init(struct lease_owner *owner, struct store *store, int64_t term)
{
	uint8_t id[LEASE_OWNER_BYTES];

	*owner = (struct lease_owner){ .store = store, .term = term };
	random_bytes(id, sizeof(id));
	hex_encode(id, sizeof(id), owner->id);
}

int lease_key_make(enum lease_kind kind, const char *name, char out[LEASE_KEY_SIZE])
{
	static const char *const labels[] = {
		[LEASE_FLOCK] = "flock:", [LEASE_CREATE] = "create:", [LEASE_UPLOAD] = "upload:"
	};
	uint8_t digest[CHECKSUM_MAX];
	struct checksum sum;

	if (checksum_start(&sum, CHECKSUM_SHA256))
		return -ENOMEM;
	checksum_update(&sum, labels[kind], strlen(labels[kind]));
	checksum_update(&sum, name, strlen(name));
	hex_encode(digest, checksum_finish(&sum, digest), stpcpy(out, LEASE_PREFIX));
	return 0;
}

void lease_object_clear(struct lease_object *object)
{
	free(object->version);
	free(object->replaces);
	*object = (struct lease_object){ 0 };
}

static int send_request(const struct lease_call *call, struct store_req *req)
{
	req->key = call->key;
	req->timeout = call->timeout;
	req->route = STORE_ROUTE_HTTP;
	if (store_call(call->owner->store, req))
		*call->err = req->reply.err;
	return req->reply.result;
}

/*
 * While versioning is suspended, every write has the ID "null" and overwrites the one before. That
 * ID does not tell our version from a successor's, so it is of no use.
 */
static char *take_version(struct store_reply *reply)
{
	char *version = reply->version;

	if (!version || strcmp(version, "null") == 0)
		return NULL;
	reply->version = NULL;
	return version;
}

/* An object that is not understood counts as a lease with our own term, so it cannot block for
 * ever. */
static int parse_meta(const struct lease_owner *owner, const struct fields *meta,
		      struct lease_object *out)
{
	const char *replaces = fields_get(meta, META_REPLACES);
	uint64_t term_ms;

	out->ours = strcmp(fields_get(meta, META_OWNER) ?: "", owner->id) == 0;
	out->term = parse_u64(fields_get(meta, META_TERM) ?: "", &term_ms)
			    ? owner->term
			    : (int64_t)MIN(term_ms, LEASE_TERM_MAX / MSEC) * MSEC;
	out->replaces = replaces ? strdup(replaces) : NULL;
	return replaces && !out->replaces ? -ENOMEM : 0;
}

int lease_object_read(const struct lease_call *call, struct lease_object *object)
{
	struct store_req head = { .op = STORE_HEAD };
	int ret = send_request(call, &head);

	if (!ret || ret == -ENOENT)
		lease_object_clear(object);
	if (!ret && parse_meta(call->owner, &head.reply.meta, object))
		ret = err_nomem(call->err);
	if (!ret) {
		stpcpy(object->etag, head.reply.object.etag);
		object->mtime = head.reply.object.mtime;
		object->version = take_version(&head.reply);
	}
	store_req_fini(&head);
	return ret;
}

static int send_delete(const struct lease_call *call, struct store_req req)
{
	int ret;

	req.op = STORE_DELETE;
	ret = send_request(call, &req);
	store_req_fini(&req);
	return ret == -ENOENT || ret == -ESTALE ? 0 : ret;
}

static int delete_replaced(const struct lease_call *call, const struct lease_object *object)
{
	return object->replaces
		       ? send_delete(call, (struct store_req){ .version = object->replaces })
		       : 0;
}

/* The body is only for people, apart from making the ETag unique. */
static int describe(struct lease_owner *owner, const struct lease_object *old, struct strbuf *body,
		    struct fields *meta)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, HOST_NAME_MAX);
	strbuf_printf(body, "A lock of s3rdmafs, held by process %d on %s.\n%s %" PRIu64 "\n",
		      getpid(), host, owner->id, ++owner->writes);
	fields_add(meta, "content-type", "text/plain");
	fields_add(meta, META_FORMAT, FORMAT);
	fields_add(meta, META_OWNER, owner->id);
	fields_addf(meta, META_TERM, "%" PRId64, (owner->term + MSEC - 1) / MSEC);
	if (old->version)
		fields_add(meta, META_REPLACES, old->version);
	return strbuf_error(body) ?: fields_error(meta);
}

int lease_object_write(const struct lease_call *call, struct lease_object *object)
{
	struct store_req put = { .op = STORE_PUT };
	struct strbuf body = { 0 };
	struct fields meta = { 0 };
	int ret = describe(call->owner, object, &body, &meta) ? err_nomem(call->err) : 0;

	put.data = (struct fabric_window){ .addr = body.data, .len = body.len };
	put.size = body.len;
	put.meta = &meta;
	put.if_absent = !*object->etag;
	put.if_match = put.if_absent ? NULL : object->etag;
	ret = ret ?: delete_replaced(call, object) ?: send_request(call, &put);
	if (!ret) {
		free(object->replaces);
		*object = (struct lease_object){ .version = take_version(&put.reply),
						 .replaces = object->version,
						 .ours = true,
						 .term = call->owner->term };
		stpcpy(object->etag, put.reply.object.etag);
	}
	store_req_fini(&put);
	strbuf_free(&body);
	fields_free(&meta);
	return ret == -ENOENT ? -ESTALE : ret;
}

/* Deleting a version by its ID leaves no delete marker, and cannot hit a successor's version. */
int lease_object_delete(const struct lease_call *call, struct lease_object *object)
{
	struct store_req req = { .version = object->version,
				 .if_match = object->version ? NULL : object->etag,
				 .just_checked = true };
	int ret = delete_replaced(call, object) ?: send_delete(call, req);

	lease_object_clear(object);
	return ret;
}
