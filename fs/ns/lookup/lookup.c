/* Finding out what a name is: from its inode, a listing, a request sent ahead, or the store. */
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "create_check.h"
#include "ns/inode/stat.h"
#include "result.h"

/* News can lose to a change of ours. */
enum {
	LOOKUP_ATTEMPTS = 4
};

enum question {
	ASK_FILE,
	ASK_DIR,
	ASK_FOLDER, /* only in a bucket where a listing has shown such markers */
	QUESTIONS
};

static int read_answers(struct ns *ns, struct store_req *reqs, size_t count, struct news *out)
{
	struct store_req *list = &reqs[ASK_DIR],
			 *folder = count > ASK_FOLDER ? &reqs[ASK_FOLDER] : NULL;
	const struct store_page *page = &list->reply.page;
	struct head head;
	int ret;

	while (!list->reply.result && !page->count && page->next)
		store_next_page(ns->config.store, list);
	if (list->reply.result)
		return store_report(list);
	/* A directory hides a file of the same name. */
	if (page->count || (folder && !folder->reply.result && !folder->reply.object.size)) {
		out->kind = NEWS_DIR;
		out->has_marker = page->count && !*page->entries[0].name;
		out->has_bare_key =
			!reqs[ASK_FILE].reply.result && !reqs[ASK_FILE].reply.object.size;
		out->has_meta = !out->has_marker && !out->has_bare_key;
		return 0;
	}
	ret = store_report_unless_absent(&reqs[ASK_FILE]);
	if (!ret && folder)
		ret = store_report_unless_absent(folder);
	if (ret)
		return ret;
	head_from_reply(&reqs[ASK_FILE], out->asked_at, &head);
	news_from_head(ns, &head, false, out);
	return 0;
}

static enum scout_for worth_scouting_for(const struct visit *dir, const struct news *news)
{
	if (news->kind)
		return SCOUT_FOR_STORED_NAMES;
	return vacancy_is_filling(dir) ? SCOUT_FOR_FREE_NAMES : SCOUT_FOR_NOTHING;
}

/* Free the metadata of *@out afterwards. */
static int lookup_in_store(const struct visit *dir, const char *name, struct news *out)
{
	struct ns *ns = dir->ns;
	struct key keys[QUESTIONS];
	struct store_req reqs[QUESTIONS] = {
		{ .op = STORE_HEAD, .key = keys[ASK_FILE].text },
		{ .op = STORE_LIST, .key = keys[ASK_DIR].text, .max_keys = 1 },
		{ .op = STORE_HEAD, .key = keys[ASK_FOLDER].text },
	};
	int ret = key_join(ns, &dir->key, name, "", &keys[ASK_FILE]);
	size_t count = 1;

	*out = (struct news){ .kind = NEWS_ABSENT, .asked_at = clock_now() };
	if (ret)
		return ret == -EILSEQ ? 0 : ret; /* no key is like that */
	/* The longest name that a file can have is too long for the others. */
	count += !key_join(ns, &dir->key, name, "/", &keys[ASK_DIR]);
	count += ns->has_folder_markers && strlen(name) + strlen(FOLDER_SUFFIX) <= NAME_MAX &&
		 !key_join(ns, &dir->key, name, FOLDER_SUFFIX, &keys[ASK_FOLDER]);
	store_call_all(ns->config.store, reqs, count);
	ret = read_answers(ns, reqs, count, out);
	for (size_t i = 0; i < count; i++)
		store_req_fini(&reqs[i]);
	if (!ret)
		listing_scout(&ns->listings, &dir->inode->listing, dir->key.text, name,
			      worth_scouting_for(dir, out));
	return ret;
}

static int ask_head(struct ns *ns, const char *key, bool of_marker, struct news *out)
{
	struct store_req req = { .op = STORE_HEAD, .key = key };
	int64_t asked_at = clock_now();
	struct head head;
	int ret;

	store_call(ns->config.store, &req);
	ret = store_report_unless_absent(&req);
	head_from_reply(&req, asked_at, &head);
	news_from_head(ns, &head, of_marker, out);
	fields_free(&head.meta);
	return ret;
}

static bool is_current(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at)
{
	LOCK_GUARD(&ns->lock);

	return ns_trust_left(ns, asked_at) && !news_is_outdated_locked(ns, dir, name, asked_at);
}

/* Uses up @head, which was wanted at @began. Return: whether it can be trusted. */
static bool read_head(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
		      struct head *head, int64_t began, struct news *out)
{
	bool usable = head->asked_at >= began || is_current(ns, dir, name, head->asked_at);

	if (usable)
		news_from_head(ns, head, is_dir, out);
	fields_free(&head->meta);
	return usable;
}

static enum wanted_as file_wanted_as(struct ns *ns, struct inode *dir, const char *name)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);

	return inode && inode->ever_opened ? WANTED_FILE : WANTED_UNREAD_FILE;
}

/* Return: whether there was one, and it can still be trusted. */
static bool take_head(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
		      struct news *out)
{
	enum wanted_as as = is_dir ? WANTED_DIR : file_wanted_as(ns, dir, name);
	int64_t began = clock_now();
	struct head head;

	return ns->config.ttl && listing_take_head(&ns->listings, &dir->listing, name, as, &head) &&
	       read_head(ns, dir, name, is_dir, &head, began, out);
}

static int find_news(const struct visit *dir, const char *name, bool want_meta, struct news *out)
{
	struct ns *ns = dir->ns;
	struct listed listed;
	struct key key;
	bool current, is_dir;

	if (key_join(ns, &dir->key, name, "", &key) ||
	    !listing_find(&ns->listings, &dir->inode->listing, name, &listed))
		return lookup_in_store(dir, name, out);
	if (listed.scouted && !listed.kind && !vacancy_is_filling(dir))
		return lookup_in_store(dir, name, out);
	current = is_current(ns, dir->inode, name, listed.asked_at);
	is_dir = listed.kind == NEWS_DIR;
	if (listed.kind == NEWS_FILE) /* without its ETag it could not be read */
		want_meta |= news_type_is_open(ns, listed.object.size) || !*listed.object.etag;
	if (current && (listed.kind != NEWS_FILE || !want_meta)) {
		*out = (struct news){ .kind = listed.kind,
				      .asked_at = listed.asked_at,
				      .object = listed.object,
				      .has_bare_key = listed.has_bare_key,
				      .scouted = listed.scouted };
		return 0;
	}
	/* That a key is absent says nothing of the others that the name could have. */
	if (listed.kind && take_head(ns, dir->inode, name, is_dir, out) && out->kind)
		return 0;
	if (current) {
		int ret = ask_head(ns, key.text, false, out);

		if (ret || out->kind)
			return ret;
	}
	return lookup_in_store(dir, name, out);
}

/* If not, *@want_meta says whether a file's news has to have the metadata. */
static bool lookup_cached(struct ns *ns, struct inode *dir, const char *name, bool *want_meta,
			  struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);
	struct file_state state = inode ? inode_state(inode) : (struct file_state){ 0 };

	*want_meta = ns->config.attrs && (ns->config.enforced || state.has_meta);
	if (!inode)
		return false;
	if (state.broken && !inode->frozen) {
		inode_detach_locked(ns, inode);
		return false;
	}
	if (!ns_trust_left(ns, inode->seen_at) && !state.unsaved && !inode->frozen)
		return false;
	inode_use_locked(ns, inode);
	attrs_describe_locked(ns, inode, out);
	return true;
}

static int lookup_learn(struct ns *ns, struct inode *dir, const char *name, struct news *news,
			int64_t began, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode;
	int ret = news_learn_locked(ns, dir, name, news, &inode);

	if (news->kind == NEWS_FILE)
		vacancy_found_file_locked(dir);
	if (ret == -ENOENT && news->asked_at >= began)
		dir->last_miss = (struct miss){ hash_text(name), news->asked_at, clock_now() };
	if (ret)
		*out = (struct ns_entry){ .name_ttl =
						  MIN(ns_trust_left(ns, news->asked_at),
						      news->scouted ? LISTING_RECENT : FOREVER) };
	else
		attrs_describe_locked(ns, inode, out);
	return ret;
}

static int lookup_afresh(struct ns *ns, struct inode *dir, const char *name, bool want_meta,
			 struct ns_entry *out)
{
	VISIT(visit, ns, dir);
	int ret = -EAGAIN;

	for (int attempt = 0; attempt < LOOKUP_ATTEMPTS && ret == -EAGAIN; attempt++) {
		int64_t began = clock_now();
		struct news news = { 0 };

		ret = find_news(&visit, name, want_meta, &news)
			      ?: lookup_learn(ns, dir, name, &news, began, out);
		fields_free(&news.meta);
	}
	/* The kernel then asks again, with the directory locked against changes. */
	return ret == -EAGAIN ? -ESTALE : ret;
}

int ns_lookup(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	bool want_meta;
	int ret = lookup_cached(ns, dir, name, &want_meta, out)
			  ? 0
			  : lookup_afresh(ns, dir, name, want_meta, out);

	if (!ret && out->guessed && ns->config.enforced) {
		struct inode *inode = out->inode;

		ret = ns_getattr(ns, inode, out);
		if (ret)
			ns_forget(ns, inode, 1);
	}
	return ret;
}

int lookup_check_free(const struct visit *dir, const char *name)
{
	struct news news;
	int ret = lookup_in_store(dir, name, &news);

	fields_free(&news.meta);
	return !ret && news.kind != NEWS_ABSENT ? news_distrust(dir->ns, dir->inode, name) : ret;
}

static void take_in(const struct visit *visit, struct news *news)
{
	LOCK_GUARD(&visit->ns->lock);

	if (visit->inode->file)
		news_revalidate_locked(visit->ns, visit->inode, news);
	else
		news_of_marker_locked(visit->inode, news);
	fields_free(&news->meta);
}

static bool has_bare_key(const struct visit *visit)
{
	LOCK_GUARD(&visit->ns->lock);

	return visit->inode->has_bare_key;
}

static int ask_old_marker(const struct visit *dir, struct news *out)
{
	struct key key = dir->key;
	int ret;

	key.text[strlen(key.text) - 1] = '\0';
	ret = ask_head(dir->ns, key.text, false, out);
	if (out->kind == NEWS_FILE) {
		fields_free(&out->meta);
		*out = (struct news){ .asked_at = out->asked_at, .has_meta = true };
	}
	return ret;
}

static int lookup_again(const struct visit *visit)
{
	struct news news;
	int ret = ask_head(visit->ns, visit->key.text, !visit->inode->file, &news);

	if (!ret && !news.kind && has_bare_key(visit))
		ret = ask_old_marker(visit, &news);
	if (!ret)
		take_in(visit, &news);
	return ret;
}

int lookup_before_change(const struct visit *visit)
{
	struct inode *inode = visit->inode;
	bool needless;
	int ret;

	pthread_mutex_lock(&visit->ns->lock);
	needless = !inode->parent || !inode->attached || inode_state(inode).unsaved;
	pthread_mutex_unlock(&visit->ns->lock);
	ret = needless ? 0 : lookup_again(visit);

	LOCK_GUARD(&visit->ns->lock);
	if (ret || inode->unlinked) /* it can still be changed, through a handle or /proc */
		return ret;
	return inode->attached && (!inode->file || inode_state(inode).has_meta) ? 0 : -ESTALE;
}

int lookup_attrs(const struct visit *visit)
{
	struct inode *inode = visit->inode;
	struct news news;

	if (inode->file && file_fetch_meta(inode->file))
		return 0;
	if (has_bare_key(visit) ||
	    !take_head(visit->ns, inode->parent, inode->name, !inode->file, &news))
		return lookup_again(visit);
	take_in(visit, &news);
	return 0;
}

void lookup_prefetched(const struct visit *visit)
{
	struct inode *inode = visit->inode, *dir = inode->parent;
	struct ns *ns = visit->ns;
	struct version *pages;
	struct head head;
	struct news news;

	if (inode_state(inode).unsaved)
		return;
	if (listing_take_pages(&ns->listings, &dir->listing, inode->name, &pages, &head) &&
	    read_head(ns, dir, inode->name, false, &head, FOREVER, &news))
		take_in(visit, &news);
	object_prefetch_hand_over(pages, inode->file);
}
