#include "learn.h"

#include "base/text.h"
#include "transport/hidden_keys.h"

/* There is no default case, so that the compiler asks about each new operation. */
bool learn_may_need(const struct store_req *req)
{
	switch (req->op) {
	case STORE_LIST:
		return lists_directory(req);
	case STORE_GET:
		return !req->version;
	case STORE_HEAD:
	case STORE_PUT:
	case STORE_DELETE:
	case STORE_DELETE_MANY:
	case STORE_UPLOAD_COPY:
	case STORE_UPLOAD_FINISH:
	case STORE_COPY:
	case STORE_RENAME:
		return true;
	case STORE_UPLOAD_START:
	case STORE_UPLOAD_PART:
	case STORE_UPLOAD_ABORT:
	case STORE_GET_TAGS:
	case STORE_PUT_TAGS:
	case STORE_GET_ACL:
	case STORE_PUT_ACL:
	case STORE_GET_OWNERSHIP:
	case STORE_OPS:
		break;
	}
	return false;
}

static void outdate(struct index *index, const char *key, bool exists)
{
	known_names_outdate(&index->known, key, exists);
	saved_attrs_forget(&index->saved, key, false);
}

void learn_forget_tree(struct index *index, const char *key)
{
	size_t len = strlen(key);
	char path[STORE_KEY_MAX + sizeof("/")] = "";

	/* A key that is too long to exist cannot be told from others here, so all are forgotten. */
	if (len && len <= STORE_KEY_MAX) {
		len -= key[len - 1] == '/';
		*(char *)mempcpy(path, key, len) = '\0';
		outdate(index, path, false);
		path[len] = '/';
	}
	known_names_forget_tree(&index->known, path);
	saved_attrs_forget(&index->saved, path, true);
}

static void learn_object(const struct index_request *request, const struct store_object *object)
{
	const struct store_req *req = &request->req;
	const struct fields *meta = object ? &req->reply.meta : NULL;
	struct index *index = request->index;

	if (known_names_learn(&index->known, entry_of_object(req->key), object, meta,
			      request->asked_at))
		saved_attrs_add(&index->saved, req->key, object, meta);
}

/*
 * If MinIO is asked for one key and the prefix is itself an object, it gives that object and calls
 * the page the last, whatever follows. So such a page says nothing about later names.
 */
static struct store_page trusted_page(const struct store_req *req)
{
	static char unknown_cursor[] = "";
	struct store_page page = req->reply.page;

	if (req->max_keys == 1 && page.count && !*page.entries[0].name)
		page.next = unknown_cursor;
	return page;
}

static void learn_listing(const struct index_request *request)
{
	const struct store_req *req = &request->req;
	const struct store_page *page = &req->reply.page;
	struct store_page trusted = trusted_page(req);
	struct index *index = request->index;

	if (known_names_learn_page(&index->known, req->key, strbuf_str(&request->from), &trusted,
				   request->asked_at))
		saved_attrs_note_listed(&index->saved, req->key);
	if (!request->from.len && !page->count && !page->next)
		saved_attrs_add(&index->saved, req->key, NULL, NULL);
	/* Probes and leases are removed without passing through the index. */
	for (size_t i = 0; !*req->key && i < page->count; i++)
		if (key_is_hidden(page->entries[i].name))
			known_names_outdate(&index->known, page->entries[i].name, false);
}

/*
 * The reply to a HEAD has no body, so a missing bucket or a confused proxy looks like a missing
 * key. The listing of "name/", which a lookup sends along with the HEAD of "name", then fails.
 */
static void distrust_head(struct index *index, const char *dir)
{
	char key[STORE_KEY_MAX + 1] = "";
	size_t len = strlen(dir);

	if (len && len <= sizeof(key))
		known_names_outdate(&index->known, memcpy(key, dir, len - 1), false);
}

static void learn_rename(struct index *index, const struct store_req *req)
{
	struct entry_key source = entry_of_object(req->source);

	if (source.dir_len == source.len) {
		learn_forget_tree(index, req->source);
		learn_forget_tree(index, req->key);
	} else {
		outdate(index, req->source, false);
		outdate(index, req->key, !req->reply.result);
	}
}

void learn_from_reply(const struct index_request *request)
{
	const struct store_req *req = &request->req;
	int result = req->reply.result;
	bool gone = result == -ESTALE || result == -ENOENT;
	struct index *index = request->index;

	switch (req->op) {
	case STORE_GET:
		if (!result)
			learn_object(request, &req->reply.object);
		else if (gone)
			outdate(index, req->key, false);
		break;
	case STORE_HEAD:
		if (!result || result == -ENOENT)
			learn_object(request, result ? NULL : &req->reply.object);
		break;
	case STORE_LIST:
		if (!result)
			learn_listing(request);
		else if (request->outer)
			distrust_head(index, req->key);
		break;
	case STORE_UPLOAD_COPY:
		if (gone)
			outdate(index, req->source, false);
		break;
	case STORE_RENAME:
		learn_rename(index, req);
		break;
	case STORE_DELETE_MANY:
		for (size_t i = 0; i < req->victim_count; i++)
			outdate(index, req->victims[i].key, false);
		break;
	default:
		/* A change that has failed may have taken effect, or been refused for another. */
		outdate(index, req->key, !result && req->op != STORE_DELETE);
		if (gone && req->source)
			outdate(index, req->source, false);
	}
}
