#include "dir_marker.h"

#include <stdio.h>
#include <string.h>

#include "ns/inode/name_changes.h"
#include "ns/lookup/query.h"
#include "ns/lookup/result.h"
#include "ns/lookup/revalidate.h"
#include "ns/prefetch/stat_prefetch.h"

/* The key suffix of each marker style, in the order of their bits. */
static const char *const suffixes[] = { "/", "", FOLDER_SUFFIX };

/*
 * A conditional PUT was refused. The existing marker may be our own, stored by an earlier attempt
 * whose reply was lost. In that case its metadata has the same write id as @meta.
 */
static int check_if_ours(struct ns *ns, const char *key, const struct fields *meta)
{
	struct store_req head = { .op = STORE_HEAD, .key = key };
	bool ours = !store_call(ns->config.store, &head) && meta_same_write(&head.reply.meta, meta);
	int ret = ours ? 0 : store_report_unless_absent(&head) ?: -ESTALE;

	store_req_fini(&head);
	return ret;
}

/* @old_meta is that of the marker to replace, or NULL if there must be none. */
static int put_marker(struct ns *ns, const char *key, struct fields *meta,
		      const struct fields *old_meta)
{
	struct store_req req = { .op = STORE_PUT,
				 .key = key,
				 .meta = meta,
				 .base_meta = commits_in_background(ns) ? old_meta : NULL,
				 .predecessor = old_meta ? key : NULL,
				 .if_absent = !old_meta };
	int ret;

	if (!fields_get(meta, META_TYPE))
		fields_add(meta, META_TYPE, META_DIRECTORY_TYPE);
	meta_new_write_id(meta);
	if (fields_error(meta))
		return -ENOMEM;
	if (store_call(ns->config.store, &req) == -ESTALE)
		ret = check_if_ours(ns, key, meta);
	else
		ret = store_report(&req);
	store_req_fini(&req);
	return ret;
}

int marker_create(struct ns *ns, const char *key, struct fields *meta)
{
	return put_marker(ns, key, meta, NULL);
}

int marker_store(const struct path_pin *dir, struct fields *meta, const struct fields *old_meta)
{
	int ret = put_marker(dir->ns, dir->key.text, meta, old_meta);
	LOCK_GUARD(&dir->ns->lock);

	if (!ret) {
		fields_move(&dir->inode->meta, meta);
		dir->inode->meta_at = clock_now();
		dir->inode->meta_is_listed = false;
		dir->inode->has_marker = true;
	}
	return ret;
}

static bool needs_marker(const struct path_pin *dir)
{
	LOCK_GUARD(&dir->ns->lock);

	return dir->inode->attached && !dir->inode->has_marker;
}

static int store_missing_marker(const struct path_pin *dir)
{
	struct fields meta = { 0 };
	struct timespec now;
	int ret;

	LOCK(&dir->ns->lock);
	ret = fields_copy(&meta, &dir->inode->meta); /* from an old-style marker, if any */
	UNLOCK(&dir->ns->lock);
	clock_gettime(CLOCK_REALTIME, &now);
	if (dir->ns->config.attrs)
		meta_default_mtime(&meta, now);
	ret = ret ?: marker_store(dir, &meta, NULL);
	fields_free(&meta);
	return ret;
}

int marker_ensure(const struct path_pin *dir)
{
	int ret = revalidate_before_change(dir);

	return ret || !needs_marker(dir) ? ret : store_missing_marker(dir);
}

static bool was_seen_without_marker(const struct path_pin *dir)
{
	LOCK_GUARD(&dir->ns->lock);

	return dir->inode->meta_at && !dir->inode->has_bare_key;
}

/* If another client has stored a marker since we looked, the condition on the PUT protects it. */
void marker_preserve_dir(const struct path_pin *dir)
{
	if (!needs_marker(dir))
		return;
	if (was_seen_without_marker(dir) ? store_missing_marker(dir) : marker_ensure(dir)) {
		LOCK_GUARD(&dir->ns->lock);
		dir->inode->has_marker = true; /* so that later removals do not try again */
	}
}

static int read_entries(struct ns *ns, struct store_req *list, struct dir_probe *out)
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

static int read_old_marker(struct ns *ns, struct store_req *req, enum marker_style style,
			   struct dir_probe *out)
{
	struct lookup_result result;
	struct head_result head;

	if (req->reply.result)
		return store_report_unless_absent(req);
	head_from_reply(req, 0, &head);
	result_from_head(ns, &head, false, &result);
	if (style == MARKER_TYPED ? result.kind == NAME_DIR : !head.object.size)
		out->old_markers |= style;
	else if (style == MARKER_TYPED)
		out->is_file = true;
	fields_free(&result.meta);
	return 0;
}

static bool has_unsaved_entry(const struct path_pin *dir, const char *name)
{
	LOCK_GUARD(&dir->ns->lock);
	struct inode *inode = inode_child_locked(dir->ns, dir->inode, name);

	for (struct inode *child = inode ? inode->children : NULL; child;
	     child = child->sibling_next)
		if (inode_unsaved_locked(child))
			return true;
	return false;
}

/* Ask about the keys of the first @styles marker styles. */
static int probe(const struct path_pin *dir, const char *name, size_t styles, struct dir_probe *out)
{
	struct store_req reqs[ARRAY_SIZE(suffixes)];
	struct ns_key keys[ARRAY_SIZE(suffixes)];
	size_t count = 0;
	int ret = 0;

	/* Check for unsaved files before listing, so that one committed meanwhile is not missed. */
	*out = (struct dir_probe){ .has_entries = has_unsaved_entry(dir, name) };
	for (size_t i = 0; i < styles && !ret; i++) {
		ret = key_join(dir->ns, &dir->key, name, suffixes[i], &keys[i]);
		reqs[i] = (struct store_req){ .op = i ? STORE_HEAD : STORE_LIST,
					      .key = keys[i].text,
					      .max_keys = 2 };
		count += !ret && (!i || strlen(name) + strlen(suffixes[i]) <= NAME_MAX);
	}
	if (!count)
		return ret;
	store_call_all(dir->ns->config.store, reqs, count);
	ret = read_entries(dir->ns, &reqs[0], out);
	for (size_t i = 1; i < count && !ret; i++)
		ret = read_old_marker(dir->ns, &reqs[i], 1 << i, out);
	for (size_t i = 0; i < count; i++)
		store_req_fini(&reqs[i]);
	return ret;
}

int marker_probe(const struct path_pin *dir, const char *name, struct dir_probe *out)
{
	return probe(dir, name, ARRAY_SIZE(suffixes), out);
}

static bool page_is_emptied_locked(struct ns *ns, struct inode *inode,
				   const struct listing_page *page) REQUIRES(ns_lock)
{
	char name[NAME_MAX + 1];

	if (!page->last || page->from_index || clock_now() - page->asked_at >= LISTING_RECENT ||
	    !ttl_left(ns, page->asked_at) || inode->children ||
	    page->asked_at <= MAX(inode->added_at, inode->forgotten_at))
		return false;
	for (size_t i = 0; i < page->count; i++) {
		const char *key = page->entries[i].name;

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(key, "/"), key);
		if (*key && (!*name || !name_removed_since_locked(ns, inode, name, page->asked_at)))
			return false;
	}
	return true;
}

/* Whether this mount has removed all that a recent listing showed in the directory @name. */
static bool was_just_emptied(const struct path_pin *dir, const char *name)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir->inode, name);
	struct listing_page *page =
		inode ? listing_get_first(&ns->listings, &inode->listing) : NULL;
	bool emptied = page && page_is_emptied_locked(ns, inode, page);

	listing_put_page(&ns->listings, page);
	return emptied;
}

/*
 * A queued delete of a marker cannot be made to depend on the directory being empty, so a request
 * would prove little. If another client has added a file, the directory stays without its marker.
 */
int marker_probe_for_removal(const struct path_pin *dir, const char *name, struct dir_probe *out)
{
	struct listed_name listed;
	bool has_one_key = listing_find(&dir->ns->listings, &dir->inode->listing, name, &listed) &&
			   listed.has_one_key &&
			   answer_is_current(dir->ns, dir->inode, name, listed.asked_at);

	*out = (struct dir_probe){ .has_marker = true };
	if (has_one_key && commits_in_background(dir->ns) && was_just_emptied(dir, name))
		return 0;
	return probe(dir, name, has_one_key ? 1 : ARRAY_SIZE(suffixes), out);
}

int marker_remove(const struct path_pin *dir, const char *name, unsigned styles)
{
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !ret; i++) {
		struct ns_key key;

		if (styles & 1 << i)
			ret = key_join(dir->ns, &dir->key, name, suffixes[i], &key)
				      ?: store_delete(dir->ns->config.store, key.text);
	}
	return ret;
}
