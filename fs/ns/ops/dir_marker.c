#include "dir_marker.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ns/lookup/result.h"

static const char *const suffixes[] = { "/", "", FOLDER_SUFFIX }; /* by the bit of each style */

/* After a lost reply, the retry is refused because of our own success. */
static int review_refusal(struct ns *ns, const char *key, const struct fields *meta)
{
	struct store_req head = { .op = STORE_HEAD, .key = key };
	bool ours = !store_call(ns->config.store, &head) && meta_same_write(&head.reply.meta, meta);
	int ret = ours ? 0 : store_report_unless_absent(&head) ?: -ESTALE;

	store_req_fini(&head);
	return ret;
}

int marker_put(struct ns *ns, const char *key, struct fields *meta, bool if_absent)
{
	struct store_req req = {
		.op = STORE_PUT, .key = key, .meta = meta, .if_absent = if_absent
	};
	int ret;

	req.predecessor = if_absent ? NULL : key;
	if (!fields_get(meta, META_TYPE))
		fields_add(meta, META_TYPE, META_DIRECTORY_TYPE);
	meta_sign(meta);
	if (fields_error(meta))
		return -ENOMEM;
	if (store_call(ns->config.store, &req) == -ESTALE)
		ret = review_refusal(ns, key, meta);
	else
		ret = store_report(&req);
	store_req_fini(&req);
	return ret;
}

int marker_store(const struct visit *dir, struct fields *meta, bool if_absent)
{
	int ret = marker_put(dir->ns, dir->key.text, meta, if_absent);
	LOCK_GUARD(&dir->ns->lock);

	if (!ret) {
		fields_move(&dir->inode->meta, meta);
		dir->inode->meta_at = clock_now();
		dir->inode->has_marker = true;
	}
	return ret;
}

static bool needs_marker(const struct visit *dir)
{
	LOCK_GUARD(&dir->ns->lock);

	return dir->inode->attached && !dir->inode->has_marker;
}

/* It looks first, as a store that ignores the condition would lose another tool's attributes. */
int marker_ensure(const struct visit *dir)
{
	struct fields meta = { 0 };
	struct timespec now;
	int ret = lookup_before_change(dir);

	if (ret || !needs_marker(dir))
		return ret;
	pthread_mutex_lock(&dir->ns->lock);
	ret = fields_copy(&meta, &dir->inode->meta); /* of one in the old style */
	pthread_mutex_unlock(&dir->ns->lock);
	clock_gettime(CLOCK_REALTIME, &now);
	if (dir->ns->config.attrs)
		meta_pin_time(&meta, now);
	ret = ret ?: marker_store(dir, &meta, true);
	fields_free(&meta);
	return ret;
}

void marker_keep(const struct visit *dir)
{
	if (needs_marker(dir) && marker_ensure(dir)) {
		LOCK_GUARD(&dir->ns->lock);
		dir->inode->has_marker = true; /* or every removal would try again */
	}
}

static int survey_entries(struct ns *ns, struct store_req *list, struct survey *out)
{
	const struct store_page *page = &list->reply.page;

	while (!list->reply.result) {
		for (size_t i = 0; i < page->count; i++)
			*(*page->entries[i].name ? &out->has_entries : &out->has_marker) = true;
		if (out->has_entries || !page->next)
			break;
		store_next_page(ns->config.store, list);
	}
	return store_report(list);
}

static int survey_head(struct ns *ns, struct store_req *req, enum marker_style style,
		       struct survey *out)
{
	struct news news;
	struct head head;

	if (req->reply.result)
		return store_report_unless_absent(req);
	head_from_reply(req, 0, &head);
	news_from_head(ns, &head, false, &news);
	if (style == MARKER_TYPED ? news.kind == NEWS_DIR : !head.object.size)
		out->old_markers |= style;
	else if (style == MARKER_TYPED)
		out->is_file = true;
	fields_free(&news.meta);
	return 0;
}

static bool has_unsaved_entry(const struct visit *dir, const char *name)
{
	LOCK_GUARD(&dir->ns->lock);
	struct inode *inode = inode_child_locked(dir->inode, name);

	for (struct inode *child = inode ? inode->children : NULL; child;
	     child = child->by_name.next)
		if (inode_unsaved_locked(child))
			return true;
	return false;
}

int marker_survey(const struct visit *dir, const char *name, struct survey *out)
{
	struct store_req reqs[ARRAY_SIZE(suffixes)];
	struct key keys[ARRAY_SIZE(suffixes)];
	size_t count = 0;
	int ret = 0;

	/* First, as a file that is committed meanwhile is then in one or the other. */
	*out = (struct survey){ .has_entries = has_unsaved_entry(dir, name) };
	for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !ret; i++) {
		ret = key_join(dir->ns, &dir->key, name, suffixes[i], &keys[i]);
		reqs[i] = (struct store_req){ .op = i ? STORE_HEAD : STORE_LIST,
					      .key = keys[i].text,
					      .max_keys = 2 };
		count += !ret && (!i || strlen(name) + strlen(suffixes[i]) <= NAME_MAX);
	}
	if (!count)
		return ret;
	store_call_all(dir->ns->config.store, reqs, count);
	ret = survey_entries(dir->ns, &reqs[0], out);
	for (size_t i = 1; i < count && !ret; i++)
		ret = survey_head(dir->ns, &reqs[i], 1 << i, out);
	for (size_t i = 0; i < count; i++)
		store_req_fini(&reqs[i]);
	return ret;
}

int marker_remove(const struct visit *dir, const char *name, unsigned styles)
{
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !ret; i++) {
		struct key key;

		if (styles & 1 << i)
			ret = key_join(dir->ns, &dir->key, name, suffixes[i], &key)
				      ?: store_delete(dir->ns->config.store, key.text);
	}
	return ret;
}
