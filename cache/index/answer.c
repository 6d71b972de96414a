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
			      struct known_object *out)
{
	enum entry_status status = known_names_find(&request->index->known, entry, out);

	return status == ENTRY_UNLISTED && may_trust_listing(request, entry) ? ENTRY_ABSENT
									     : status;
}

static enum index_answer no_answer(enum entry_status status)
{
	return status == ENTRY_UNSEEN ? ANSWER_UNSEEN : ANSWER_UNKNOWN;
}

/* Give @listed the complete metadata that has been saved, unless the listing contradicts it. */
static bool complete_from_saved(struct index *index, const char *key, struct store_entry *listed)
{
	struct fields saved = { 0 };
	bool found =
		saved_attrs_find(&index->saved, key, &listed->object, &saved) &&
		(!listed->has_meta || store_meta_hash(&saved) == store_meta_hash(&listed->meta));

	if (found) {
		fields_move(&listed->meta, &saved);
		listed->has_meta = true;
	}
	fields_free(&saved);
	return found;
}

/*
 * A listing shows many files that no program has looked at. The first HEAD of such a file is not a
 * repeated question, and finds the newest version, whereas a read of a replaced one would fail.
 */
static bool give_object(struct index_request *request, struct entry_key entry,
			struct known_object *known)
{
	struct store_reply *reply = &request->req.reply;
	struct store_entry *found = &known->entry;
	bool will_do =
		request->req.listed_will_do || (found->has_meta && entry.len == entry.dir_len);
	bool complete = known->examined;

	if (!complete && !(will_do && found->has_meta))
		complete = complete_from_saved(request->index, entry.key, found);
	if (!complete && !will_do)
		return false;
	reply->object = found->object;
	reply->meta_is_listed = found->has_meta && !complete;
	reply->lacks_meta = !found->has_meta;
	fields_move(&reply->meta, &found->meta);
	return true;
}

static enum index_answer answer_head(struct index_request *request, struct entry_key entry)
{
	struct store_reply *reply = &request->req.reply;
	struct known_object known = { 0 };
	enum entry_status status = find(request, entry, &known);
	bool given;

	if (status == ENTRY_ABSENT) {
		reply->result = err_set(&reply->err, -ENOENT, "there is no such key");
		return ANSWER_GIVEN;
	}
	/* Some listings leave out the ETag, without which a file cannot be read. */
	given = status == ENTRY_PRESENT && *known.entry.object.etag &&
		give_object(request, entry, &known);
	fields_free(&known.entry.meta);
	return given ? ANSWER_GIVEN : no_answer(status);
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
