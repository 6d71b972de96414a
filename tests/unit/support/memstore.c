#include "memstore.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/thread.h"

static void set_bytes(struct strbuf *bytes, const void *data, size_t len)
{
	strbuf_free(bytes);
	strbuf_add(bytes, len ? data : "", len);
}

static struct memstore_object *find(struct memstore *mem, const char *key)
{
	struct memstore_object *each;

	DL_FOREACH(mem->objects, each)
		if (strcmp(each->key, key) == 0)
			break;
	return each;
}

static void drop(struct memstore *mem, struct memstore_object *object)
{
	if (!object)
		return;
	DL_DELETE(mem->objects, object);
	fields_free(&object->meta);
	strbuf_free(&object->data);
	free(object->key);
	free(object);
}

static int by_key(const struct memstore_object *a, const struct memstore_object *b)
{
	return strcmp(a->key, b->key);
}

/* Create or replace an object, which takes over @data. */
static struct memstore_object *make(struct memstore *mem, const char *key, struct strbuf data,
				    const struct fields *meta, unsigned parts)
{
	struct memstore_object *new = calloc(1, sizeof(*new));
	char text[CHECKSUM_TEXT_SIZE];
	uint8_t crc[CHECKSUM_MAX];
	struct checksum sum;

	new->key = strdup(key);
	new->data = data;
	if (meta)
		fields_copy(&new->meta, meta);
	new->object = (struct store_object){ .size = data.len, .mtime = time(NULL) };
	checksum_start(&sum, CHECKSUM_CRC32C);
	checksum_update(&sum, strbuf_str(&data), data.len);
	checksum_finish(&sum, crc);
	hex_encode(crc, sizeof(uint32_t), text);
	snprintf(new->object.etag, sizeof(new->object.etag), "%s-%u", text, parts);
	drop(mem, find(mem, key));
	DL_INSERT_INORDER(mem->objects, new, by_key);
	mem->generation++;
	return new;
}

static struct memstore_object *put(struct memstore *mem, const char *key, const void *data,
				   size_t len, const struct fields *meta)
{
	struct strbuf bytes = { 0 };

	set_bytes(&bytes, data, len);
	return make(mem, key, bytes, meta, 0);
}

static int check_conditions(const struct memstore_object *object, const struct store_req *req)
{
	if (!req->if_match)
		return req->if_absent && object ? -ESTALE : 0;
	return !object ? -ENOENT : strcmp(req->if_match, object->object.etag) != 0 ? -ESTALE : 0;
}

static int look(const struct memstore_object *object, struct store_req *req)
{
	if (!object)
		return -ENOENT;
	if (req->any_version && object->data.len > req->data.len)
		return -EFBIG;
	if (req->any_version)
		req->size = req->data.len = object->data.len;
	if (req->op == STORE_GET && req->data.len) {
		if (req->offset + req->data.len > object->data.len)
			return -EINVAL;
		memcpy(req->data.addr, object->data.data + req->offset, req->data.len);
	}
	req->reply.object = object->object;
	if (req->op == STORE_HEAD || req->data.len == object->data.len)
		fields_copy(&req->reply.meta, &object->meta);
	return 0;
}

/* List no more of the metadata than store.h promises. */
static void describe(const struct memstore *mem, const struct store_req *req,
		     const struct memstore_object *object, struct store_entry *entry)
{
	entry->object = object->object;
	entry->has_meta = req->with_meta && mem->lists_meta;
	for (size_t i = 0; entry->has_meta && i < object->meta.count; i++) {
		const struct field *field = &object->meta.items[i];

		if (skip_prefix(field->name, STORE_USER_META) ||
		    strcmp(field->name, "content-type") == 0)
			fields_add(&entry->meta, field->name, field->value);
	}
}

/*
 * A page's cursor is the last key that it covers, either by itself or as part of a common prefix.
 */
static int list(struct memstore *mem, struct store_req *req)
{
	size_t room = MIN(req->max_keys ?: SIZE_MAX, mem->page_size);
	const char *after = req->cursor ?: req->start_after ?: "", *last = "";
	struct store_page *page = &req->reply.page;
	struct memstore_object *each;

	page->entries = calloc(room, sizeof(*page->entries));
	DL_FOREACH(mem->objects, each) {
		const char *name = skip_prefix(each->key, req->key);
		const char *slash = name && !req->recursive ? strchr(name, '/') : NULL;
		size_t len;

		if (!name || strcmp(each->key, after) <= 0)
			continue;
		len = slash ? (size_t)(slash + 1 - name) : strlen(name);
		if (!slash || strncmp(last, name, len) != 0) {
			if (page->count == room) {
				page->next = strdup(after);
				break;
			}
			page->entries[page->count].name = strndup(name, len);
			if (!slash)
				describe(mem, req, each, &page->entries[page->count]);
			page->count++;
		}
		after = each->key;
		last = name;
	}
	return 0;
}

static int find_source(struct memstore *mem, const struct store_req *req, struct strbuf **out)
{
	struct memstore_object *source = find(mem, req->source);

	if (mem->cannot_copy)
		return -EOPNOTSUPP;
	if (!source || strcmp(req->source_etag, source->object.etag) != 0)
		return -ESTALE;
	*out = &source->data;
	return 0;
}

static int copy(struct memstore *mem, struct store_req *req)
{
	struct strbuf *source;
	int ret = find_source(mem, req, &source);

	if (!ret)
		req->reply.object =
			put(mem, req->key, source->data, source->len, req->meta)->object;
	return ret;
}

static int delete_many(struct memstore *mem, struct store_req *req)
{
	if (mem->cannot_delete_many)
		return -EOPNOTSUPP;
	if (req->victim_count > STORE_DELETE_MAX)
		return -EINVAL;
	for (struct store_victim *each = req->victims; each < req->victims + req->victim_count;
	     each++) {
		struct memstore_object *object = find(mem, each->key);
		bool differs = object && strcmp(each->etag, object->object.etag) != 0;

		each->result = differs && !mem->ignores_batch_etags ? -ESTALE : 0;
		if (!each->result)
			drop(mem, object);
	}
	return 0;
}

static int start_upload(struct memstore *mem, struct store_req *req)
{
	struct memstore_upload *upload = calloc(1, sizeof(*upload));
	static unsigned serial;

	snprintf(upload->id, sizeof(upload->id), "%u", ++serial);
	upload->key = strdup(req->key);
	upload->will_copy = req->will_copy;
	if (req->meta)
		fields_copy(&upload->meta, req->meta);
	DL_APPEND(mem->uploads, upload);
	req->reply.upload_id = strdup(upload->id);
	return 0;
}

static struct memstore_upload *find_upload(struct memstore *mem, const char *key, const char *id)
{
	struct memstore_upload *each;

	DL_FOREACH(mem->uploads, each)
		if (id && strcmp(each->id, id) == 0 && strcmp(each->key, key) == 0)
			break;
	return each;
}

static int end_upload(struct memstore *mem, struct memstore_upload *upload)
{
	for (size_t i = 0; i < MEMSTORE_PARTS; i++)
		strbuf_free(&upload->parts[i]);
	DL_DELETE(mem->uploads, upload);
	fields_free(&upload->meta);
	free(upload->key);
	free(upload);
	return 0;
}

static int take_part(struct memstore *mem, struct strbuf *part, const struct store_req *req)
{
	char *bytes = req->data.addr ? NULL : malloc(req->data.len);
	ssize_t len =
		bytes ? pread(req->fd, bytes, req->data.len, req->offset) : (ssize_t)req->data.len;

	mem->parts_from_files += bytes != NULL;
	set_bytes(part, bytes ? bytes : req->data.addr, req->data.len);
	free(bytes);
	return (size_t)len == req->data.len ? 0 : -EIO;
}

static int put_whole(struct memstore *mem, struct store_req *req)
{
	struct strbuf bytes = { 0 };
	int ret = req->data.addr || !req->data.len ? 0 : take_part(mem, &bytes, req);

	if (!ret)
		req->reply.object =
			put(mem, req->key, req->data.addr ?: bytes.data, req->data.len, req->meta)
				->object;
	strbuf_free(&bytes);
	return ret;
}

static int copy_part(struct memstore *mem, struct memstore_upload *upload,
		     const struct store_req *req)
{
	struct strbuf *source;
	int ret = find_source(mem, req, &source);

	if (ret)
		return ret;
	if (!upload->will_copy || req->offset + req->data.len > source->len)
		return -EINVAL;
	set_bytes(&upload->parts[req->part_index], source->data + req->offset, req->data.len);
	return 0;
}

static int join_parts(struct memstore *mem, struct memstore_upload *upload, struct store_req *req)
{
	struct strbuf data = { 0 };

	for (unsigned i = 0; i < req->part_count; i++)
		if (upload->parts[i].len < (i + 1 < req->part_count ? mem->part_min : 1))
			return -EINVAL;
	for (unsigned i = 0; i < req->part_count; i++)
		strbuf_add(&data, upload->parts[i].data, upload->parts[i].len);
	req->reply.object = make(mem, req->key, data, &upload->meta, req->part_count)->object;
	return end_upload(mem, upload);
}

static int serve(struct memstore *mem, struct store_req *req)
{
	struct memstore_upload *upload = find_upload(mem, req->key, req->upload_id);
	struct memstore_object *object = find(mem, req->key);
	int ret = check_conditions(object, req);

	if (ret || (req->upload_id && !upload))
		return ret ? ret : -ENOENT;
	if (req->part_index >= MEMSTORE_PARTS)
		return -EINVAL;
	switch (req->op) {
	case STORE_GET:
	case STORE_HEAD:
		return look(object, req);
	case STORE_LIST:
		return list(mem, req);
	case STORE_PUT:
		return put_whole(mem, req);
	case STORE_COPY:
		return copy(mem, req);
	case STORE_DELETE:
		drop(mem, object);
		return 0;
	case STORE_DELETE_MANY:
		return delete_many(mem, req);
	case STORE_UPLOAD_START:
		return start_upload(mem, req);
	case STORE_UPLOAD_PART:
		return upload ? take_part(mem, &upload->parts[req->part_index], req) : -EINVAL;
	case STORE_UPLOAD_COPY:
		return upload ? copy_part(mem, upload, req) : -EINVAL;
	case STORE_UPLOAD_FINISH:
		return upload ? join_parts(mem, upload, req) : -EINVAL;
	case STORE_UPLOAD_ABORT:
		return upload ? end_upload(mem, upload) : -EINVAL;
	default:
		return -EOPNOTSUPP;
	}
}

static int serve_with(struct memstore *mem, struct store_req *req, enum memstore_fault fault)
{
	struct memstore_upload *upload;

	if (fault == MEMSTORE_LOSE_REPLY || fault == MEMSTORE_REPEAT) {
		serve(mem, req);
		upload = find_upload(mem, req->key, req->reply.upload_id);
		if (upload)
			upload->id_lost = true;
		store_req_fini(req);
		req->reply.repeated = true;
	}
	if (fault == MEMSTORE_REPEAT && req->op == STORE_DELETE_MANY)
		return -EIO; /* it is for the caller to repeat */
	if (fault == MEMSTORE_NO_FAULT || fault == MEMSTORE_REPEAT)
		return serve(mem, req);
	upload = find_upload(mem, req->key, req->upload_id);
	if (upload && req->op == STORE_UPLOAD_ABORT)
		upload->abort_lost = true;
	if (req->op == STORE_GET)
		memset(req->data.addr, '!', req->data.len);
	req->reply.expired = true;
	return -EIO;
}

static void submit(struct store *store, struct store_req *req)
{
	struct memstore *mem = container_of(store, struct memstore, store);
	enum memstore_fault fault = mem->fault ? mem->fault() : MEMSTORE_NO_FAULT;

	LOCK(&mem->lock);
	if (mem->serving)
		mem->serving(true);
	mem->by_op[req->op]++;
	req->reply.result = serve_with(mem, req, fault);
	if (req->reply.result)
		err_format(&req->reply.err, "%s", strerror(-req->reply.result));
	if (mem->serving)
		mem->serving(false);
	UNLOCK(&mem->lock);
	req->done(req);
}

static size_t token_limit(struct store *store, enum store_op op)
{
	return container_of(store, struct memstore, store)->token_limits[op];
}

struct memstore_object *memstore_put(struct memstore *mem, const char *key, const void *data,
				     size_t len)
{
	LOCK_GUARD(&mem->lock);

	return put(mem, key, data, len, NULL);
}

struct memstore_object *memstore_find(struct memstore *mem, const char *key)
{
	LOCK_GUARD(&mem->lock);

	return find(mem, key);
}

void memstore_empty(struct memstore *mem)
{
	LOCK_GUARD(&mem->lock);
	struct memstore_object *object, *next_object;
	struct memstore_upload *upload, *next_upload;

	DL_FOREACH_SAFE(mem->objects, object, next_object)
		drop(mem, object);
	DL_FOREACH_SAFE(mem->uploads, upload, next_upload)
		end_upload(mem, upload);
}

unsigned memstore_open_uploads(struct memstore *mem)
{
	LOCK_GUARD(&mem->lock);
	struct memstore_upload *upload;
	unsigned count = 0;

	DL_FOREACH(mem->uploads, upload)
		count += !upload->id_lost && !upload->abort_lost;
	return count;
}

void memstore_init(struct memstore *mem)
{
	*mem = (struct memstore){
		.store = { .submit = submit, .token_limit = token_limit, .key_max = STORE_KEY_MAX },
		.part_min = 5 * MIB,
		.page_size = 1000,
	};
	pthread_mutex_init(&mem->lock.mutex, NULL);
}

void memstore_fini(struct memstore *mem)
{
	memstore_empty(mem);
	pthread_mutex_destroy(&mem->lock.mutex);
}
