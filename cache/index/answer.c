/* A lookup of a name asks about two entries: it sends a HEAD of "name", and lists one key of
 * "name/". */
#include "answer.h"

/* Whether the name of @entry is that of a file if @entry is a directory, or the other way round. */
static bool has_other_type(struct index *index, struct entry_key entry)
{
	char dir[STORE_KEY_MAX + sizeof("/")];

	if (entry.key[entry.len - 1] == '/') {
		entry.len--;
	} else if (entry.len < sizeof(dir)) {
		*(char *)mempcpy(dir, entry.key, entry.len++) = '/';
		entry.key = dir;
	}
	return known_names_find(&index->known, entry, NULL) == ENTRY_PRESENT;
}

/*
 * Many listings are prefetches, which must not hide a file that another client stores later. So if
 * a listing lacks a name altogether, the store is still asked about it once. That is not needed if
 * the listing was made for this very lookup, or if it confirms what an earlier mount was told.
 */
static bool may_trust_listing(const struct index_request *request, struct entry_key entry)
{
	struct index *index = request->index;

	if (request->listings_awaited) {
		known_names_learn(&index->known, entry, NULL, NULL, ++index->ticks);
		return true;
	}
	return entry.len == entry.dir_len || has_other_type(index, entry) ||
	       saved_attrs_was_asked(&index->saved, entry.key);
}

static enum entry_status find(const struct index_request *request, struct entry_key entry,
			      struct store_entry *out)
{
	enum entry_status status = known_names_find(&request->index->known, entry, out);

	return status == ENTRY_UNLISTED && may_trust_listing(request, entry) ? ENTRY_ABSENT
									     : status;
}

static enum index_answer no_answer(enum entry_status status)
{
	return status == ENTRY_UNSEEN ? ANSWER_UNSEEN : ANSWER_UNKNOWN;
}

static enum index_answer answer_head(struct index_request *request, struct entry_key entry)
{
	struct store_reply *reply = &request->req.reply;
	struct store_entry found = { 0 };
	enum entry_status status = find(request, entry, &found);

	if (status == ENTRY_ABSENT) {
		reply->result = err_set(&reply->err, -ENOENT, "there is no such key");
		return ANSWER_GIVEN;
	}
	/* Some listings leave out the ETag, without which a file cannot be read. */
	if (status != ENTRY_PRESENT || !*found.object.etag) {
		fields_free(&found.meta);
		return no_answer(status);
	}
	if (found.has_meta ||
	    saved_attrs_find(&request->index->saved, entry.key, &found.object, &found.meta)) {
		reply->object = found.object;
		reply->meta = found.meta;
		return ANSWER_GIVEN;
	}
	fields_free(&found.meta);
	if (!request->req.meta_optional)
		return ANSWER_UNKNOWN;
	reply->object = found.object;
	reply->lacks_meta = true;
	return ANSWER_GIVEN;
}

enum index_answer answer_request(struct index_request *request, struct entry_key *entry)
{
	struct store_req *req = &request->req;
	enum entry_status status = ENTRY_PRESENT;

	if (req->op == STORE_HEAD) {
		*entry = entry_of_object(req->key);
		return answer_head(request, *entry);
	}
	if (*req->key) {
		*entry = entry_of_dir(req->key, strlen(req->key));
		status = find(request, *entry, NULL);
	}
	if (status == ENTRY_ABSENT ||
	    known_names_list(&request->index->known, req, strbuf_str(&request->from)))
		return ANSWER_GIVEN;
	return req->max_keys == 1 ? no_answer(status) : ANSWER_UNKNOWN;
}
