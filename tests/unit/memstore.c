#include "memstore.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"

struct store_object memstore_object(const struct memstore *mem)
{
	struct store_object object = { .size = mem->data.len };

	snprintf(object.etag, sizeof(object.etag), "%u", mem->generation);
	return object;
}

static void set_bytes(struct strbuf *bytes, const void *data, size_t len)
{
	strbuf_free(bytes);
	strbuf_add(bytes, len ? data : "", len);
}

void memstore_put(struct memstore *mem, const void *data, size_t len)
{
	set_bytes(&mem->data, data, len);
	mem->generation++;
}

static int check_conditions(const struct memstore *mem, const struct store_req *req)
{
	struct store_object object = memstore_object(mem);

	if (req->if_match && !mem->generation)
		return -ENOENT;
	if (req->if_match ? strcmp(req->if_match, object.etag) != 0
			  : req->if_absent && mem->generation)
		return -ESTALE;
	return 0;
}

static void end_upload(struct memstore *mem)
{
	for (size_t i = 0; i < MEMSTORE_PARTS; i++)
		strbuf_free(&mem->parts[i]);
	mem->uploading = false;
}

static int join_parts(struct memstore *mem, const struct store_req *req)
{
	for (unsigned i = 0; i < req->part_count; i++)
		if (mem->parts[i].len < (i + 1 < req->part_count ? 5 * MIB : 1))
			return -EINVAL;
	memstore_put(mem, "", 0);
	for (unsigned i = 0; i < req->part_count; i++)
		strbuf_add(&mem->data, mem->parts[i].data, mem->parts[i].len);
	end_upload(mem);
	return 0;
}

static int take_part(struct memstore *mem, const struct store_req *req)
{
	char *bytes = req->data.addr ? NULL : malloc(req->data.len);
	ssize_t len =
		bytes ? pread(req->fd, bytes, req->data.len, req->offset) : (ssize_t)req->data.len;

	mem->parts_from_files += bytes != NULL;
	set_bytes(&mem->parts[req->part_index], bytes ? bytes : req->data.addr, req->data.len);
	free(bytes);
	return (size_t)len == req->data.len ? 0 : -EIO;
}

static int copy_part(struct memstore *mem, const struct store_req *req)
{
	if (mem->cannot_copy)
		return -EOPNOTSUPP;
	if (strcmp(req->source_etag, memstore_object(mem).etag) != 0)
		return -ESTALE;
	if (!mem->will_copy || req->offset + req->data.len > mem->data.len)
		return -EINVAL;
	set_bytes(&mem->parts[req->part_index], mem->data.data + req->offset, req->data.len);
	return 0;
}

static int serve(struct memstore *mem, struct store_req *req)
{
	int ret = check_conditions(mem, req);

	if (ret || (req->upload_id && !mem->uploading))
		return ret ? ret : -ENOENT;
	switch (req->op) {
	case STORE_GET:
		if (req->offset + req->data.len > mem->data.len)
			return -EINVAL;
		memcpy(req->data.addr, mem->data.data + req->offset, req->data.len);
		return 0;
	case STORE_HEAD:
		return mem->generation ? 0 : -ENOENT;
	case STORE_PUT:
		memstore_put(mem, req->data.addr, req->data.len);
		return 0;
	case STORE_DELETE:
		strbuf_free(&mem->data);
		mem->generation = 0;
		return 0;
	case STORE_UPLOAD_START:
		mem->uploading = true;
		mem->will_copy = req->will_copy;
		req->reply.upload_id = strdup("upload");
		return 0;
	case STORE_UPLOAD_PART:
		return take_part(mem, req);
	case STORE_UPLOAD_COPY:
		return copy_part(mem, req);
	case STORE_UPLOAD_FINISH:
		return join_parts(mem, req);
	case STORE_UPLOAD_ABORT:
		end_upload(mem);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static void submit(struct store *store, struct store_req *req)
{
	struct memstore *mem = container_of(store, struct memstore, store);

	pthread_mutex_lock(&mem->lock);
	mem->by_op[req->op]++;
	req->reply.result = ++mem->requests == mem->fail_at ? -EIO : serve(mem, req);
	req->reply.object = memstore_object(mem);
	pthread_mutex_unlock(&mem->lock);
	req->done(req);
}

static size_t token_limit(struct store *store, enum store_op op)
{
	return container_of(store, struct memstore, store)->token_limits[op];
}

void memstore_init(struct memstore *mem)
{
	*mem = (struct memstore){
		.store = { .submit = submit, .token_limit = token_limit, .key_max = STORE_KEY_MAX }
	};
	pthread_mutex_init(&mem->lock, NULL);
}

void memstore_fini(struct memstore *mem)
{
	end_upload(mem);
	strbuf_free(&mem->data);
	pthread_mutex_destroy(&mem->lock);
}
