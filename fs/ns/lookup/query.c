#include "query.h"

#include <string.h>

#include "ns/inode/name_changes.h"
#include "ns/prefetch/list_prefetch.h"
#include "ns/prefetch/stat_prefetch.h"

/* Indexes into the array of requests that query_name() sends. */
enum {
	PROBE_FILE,   /* HEAD "name" */
	PROBE_DIR,    /* LIST "name/" */
	PROBE_FOLDER, /* HEAD "name_$folder$", only once a listing has shown such a marker */
	PROBES
};

bool dir_is_in_create_run(const struct path_pin *dir)
{
	LOCK_GUARD(&dir->ns->lock);
	int64_t now = clock_now();

	/* A program that does not wait for its files gets through many small directories. */
	if (commits_in_background(dir->ns) && dir->inode->create_run.length)
		return create_run_is_long(&dir->ns->create_run, now);
	return create_run_is_long(&dir->inode->create_run, now);
}

/* A page may be empty without being the last. */
static int list_until_an_entry(struct ns *ns, struct store_req *list)
{
	while (!list->reply.result && !list->reply.page.count && list->reply.page.next)
		store_next_page(ns->config.store, list);
	return store_report(list);
}

/* The name is a directory, and @page is the start of its listing. */
static void read_directory(struct store_page *page, bool has_bare_key, struct lookup_result *out)
{
	out->kind = NAME_DIR;
	out->has_marker = page->count && !*page->entries[0].name;
	out->has_bare_key = has_bare_key;
	out->has_meta = out->has_marker ? page->entries[0].has_meta : !has_bare_key;
	out->meta_is_listed = out->has_marker && out->has_meta;
	if (out->meta_is_listed) {
		out->object = page->entries[0].object;
		fields_move(&out->meta, &page->entries[0].meta);
	}
}

/* @key may be filled in later. */
static struct store_req first_entry_request(const struct ns *ns, struct ns_key *key)
{
	return (struct store_req){
		.op = STORE_LIST, .key = key->text, .max_keys = 1, .with_meta = ns->config.attrs
	};
}

static int read_replies(struct ns *ns, struct store_req *reqs, size_t count,
			struct lookup_result *out)
{
	struct store_req *list = &reqs[PROBE_DIR],
			 *folder = count > PROBE_FOLDER ? &reqs[PROBE_FOLDER] : NULL;
	const struct store_reply *file = &reqs[PROBE_FILE].reply;
	struct store_page *page = &list->reply.page;
	struct head_result head;
	bool cached, listed = file->meta_is_listed;
	int ret = list_until_an_entry(ns, list);

	if (ret)
		return ret;
	/* A directory hides a file of the same name. */
	if (page->count || (folder && !folder->reply.result && !folder->reply.object.size)) {
		read_directory(page, !file->result && !file->object.size, out);
		return 0;
	}
	ret = store_report_unless_absent(&reqs[PROBE_FILE]);
	if (!ret && folder)
		ret = store_report_unless_absent(folder);
	if (ret)
		return ret;
	cached = file->cached || list->reply.cached;
	head_from_reply(&reqs[PROBE_FILE], out->asked_at, &head);
	result_from_head(ns, &head, false, out);
	out->cached = cached;
	out->meta_is_listed = listed;
	return 0;
}

static enum list_purpose list_purpose_for(const struct path_pin *dir,
					  const struct lookup_result *result)
{
	if (result->kind)
		return LIST_FOR_STORED_NAMES;
	return dir_is_in_create_run(dir) ? LIST_FOR_FREE_NAMES : LIST_NOT_USEFUL;
}

static bool has_inode(const struct path_pin *dir, const char *name)
{
	LOCK_GUARD(&dir->ns->lock);

	return inode_child_locked(dir->ns, dir->inode, name);
}

/*
 * The index knows the file @key only from a listing. That will do for a new inode, as a cached page
 * would, unless the file's type depends on its metadata.
 */
static int do_without_meta(struct ns *ns, const char *key, struct lookup_result *result)
{
	result->has_meta = false;
	return type_needs_metadata(ns, result->object.size)
		       ? query_head(ns, key, false, true, result)
		       : 0;
}

static int probe_name(const struct path_pin *dir, const char *name, bool may_be_cached,
		      struct lookup_result *out)
{
	struct ns *ns = dir->ns;
	struct ns_key keys[PROBES];
	struct store_req reqs[PROBES] = {
		{ .op = STORE_HEAD, .key = keys[PROBE_FILE].text },
		first_entry_request(ns, &keys[PROBE_DIR]),
		{ .op = STORE_HEAD, .key = keys[PROBE_FOLDER].text },
	};
	int ret = key_join(ns, &dir->key, name, "", &keys[PROBE_FILE]);
	size_t count = 1;
	bool lacks_meta;

	*out = (struct lookup_result){ .kind = NAME_ABSENT, .asked_at = clock_now() };
	if (ret)
		return ret == -EILSEQ ? 0 : ret; /* a name that is not UTF-8 is simply absent */
	/* A name may be short enough for a file, but too long once a suffix is added. */
	count += !key_join(ns, &dir->key, name, "/", &keys[PROBE_DIR]);
	count += ns->has_folder_markers && strlen(name) + strlen(FOLDER_SUFFIX) <= NAME_MAX &&
		 !key_join(ns, &dir->key, name, FOLDER_SUFFIX, &keys[PROBE_FOLDER]);
	for (size_t i = 0; i < count; i++)
		reqs[i].may_be_cached = may_be_cached;
	reqs[PROBE_FILE].listed_will_do = !ns->config.attrs || !has_inode(dir, name);
	store_call_all(ns->config.store, reqs, count);
	lacks_meta = reqs[PROBE_FILE].reply.lacks_meta;
	ret = read_replies(ns, reqs, count, out);
	if (!ret && lacks_meta && out->kind == NAME_FILE)
		ret = do_without_meta(ns, keys[PROBE_FILE].text, out);
	for (size_t i = 0; i < count; i++)
		store_req_fini(&reqs[i]);
	if (!ret)
		list_prefetch_after_lookup(&ns->listings, &dir->inode->listing, dir->key.text, name,
					   list_purpose_for(dir, out));
	return ret;
}

int query_name(const struct path_pin *dir, const char *name, struct lookup_result *out)
{
	return probe_name(dir, name, true, out);
}

int query_name_afresh(const struct path_pin *dir, const char *name, struct lookup_result *out)
{
	return probe_name(dir, name, false, out);
}

int query_known_dir(const struct path_pin *dir, const char *name, bool has_bare_key,
		    struct lookup_result *out)
{
	struct ns_key key;
	struct store_req list = first_entry_request(dir->ns, &key);
	int ret;

	*out = (struct lookup_result){ .kind = NAME_ABSENT, .asked_at = clock_now() };
	if (key_join(dir->ns, &dir->key, name, "/", &key))
		return 0;
	list.may_be_cached = true;
	store_call(dir->ns->config.store, &list);
	ret = list_until_an_entry(dir->ns, &list);
	if (!ret && list.reply.page.count)
		read_directory(&list.reply.page, has_bare_key, out);
	store_req_fini(&list);
	return ret;
}

int query_head(struct ns *ns, const char *key, bool of_marker, bool may_be_cached,
	       struct lookup_result *out)
{
	struct store_req req = { .op = STORE_HEAD,
				 .key = key,
				 .may_be_cached = may_be_cached,
				 .listed_will_do = !ns->config.attrs };
	int64_t asked_at = clock_now();
	struct head_result head;
	bool lacks_meta, listed;
	int ret;

	store_call(ns->config.store, &req);
	ret = store_report_unless_absent(&req);
	lacks_meta = req.reply.lacks_meta;
	listed = req.reply.meta_is_listed && !of_marker;
	head_from_reply(&req, asked_at, &head);
	result_from_head(ns, &head, of_marker, out);
	out->has_meta = !lacks_meta;
	out->meta_is_listed = listed;
	fields_free(&head.meta);
	return ret;
}

bool answer_is_current(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at)
{
	LOCK_GUARD(&ns->lock);

	return ttl_left(ns, asked_at) && !name_changed_since_locked(ns, dir, name, asked_at);
}

bool result_from_prefetch(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
			  struct head_result *head, int64_t began, struct lookup_result *out)
{
	bool usable = head->asked_at >= began || answer_is_current(ns, dir, name, head->asked_at);

	if (usable)
		result_from_head(ns, head, is_dir, out);
	fields_free(&head->meta);
	return usable;
}

static enum stat_target stat_target_of_file(struct ns *ns, struct inode *dir, const char *name)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir, name);

	return inode && inode->ever_opened ? STAT_FILE : STAT_UNOPENED_FILE;
}

bool query_prefetched_head(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
			   struct lookup_result *out)
{
	enum stat_target as = is_dir ? STAT_DIR : stat_target_of_file(ns, dir, name);
	int64_t began = clock_now();
	struct head_result head;

	/* The index has all that a HEAD could tell such a mount. */
	if (ns->config.ttl == FOREVER && !ns->config.attrs)
		return false;
	return ns->config.ttl &&
	       stat_prefetch_take_head(&ns->listings, &dir->listing, name, as, &head) &&
	       result_from_prefetch(ns, dir, name, is_dir, &head, began, out);
}
