/* Finding out what a name is. */
#include "base/clock.h"
#include "base/thread.h"
#include "inode.h"

/* News can lose to a change of ours in the same directory. */
enum {
	LOOKUP_ATTEMPTS = 4
};

/* Enough for the kernel to turn round, between the lookup and the creation of one open(2). */
#define JUST_NOW (100 * MSEC)

static int read_answers(struct ns *ns, struct store_req *head, struct store_req *list,
			struct news *out)
{
	const struct store_page *page = &list->reply.page;

	while (!list->reply.result && !page->count && page->next)
		store_next_page(ns->config.store, list);
	if (list->reply.result)
		return store_report(list);
	if (page->count) { /* a directory hides a file of the same name */
		out->kind = NEWS_DIR;
		out->has_marker = !*page->entries[0].name;
		return 0;
	}
	if (head->reply.result == -ENOENT)
		return 0;
	out->kind = NEWS_FILE;
	out->object = head->reply.object;
	return store_report(head);
}

static int ask_store(struct ns *ns, struct inode *dir, const char *name, struct news *out)
{
	struct key file_key, dir_key;
	struct store_req reqs[] = {
		{ .op = STORE_HEAD, .key = file_key.text },
		{ .op = STORE_LIST, .key = dir_key.text, .max_keys = 1 },
	};
	int ret = inode_key(ns, dir, name, false, &file_key);

	*out = (struct news){ .kind = NEWS_ABSENT, .asked_at = clock_now() };
	if (ret)
		return ret == -EILSEQ ? 0 : ret; /* no key is like that */
	/* The longest name that a file can have is one byte too long for a directory. */
	store_call_all(ns->config.store, reqs, inode_key(ns, dir, name, true, &dir_key) ? 1 : 2);
	ret = read_answers(ns, &reqs[0], &reqs[1], out);
	store_req_fini(&reqs[0]);
	store_req_fini(&reqs[1]);
	return ret;
}

static bool lookup_cached(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);

	if (!inode || inode_broken_locked(inode) ||
	    !(ns_trust_left(ns, inode->seen_at) || (inode->file && inode_unsaved_locked(inode))))
		return false;
	inode->refs++;
	inode_describe_locked(ns, inode, out);
	return true;
}

static int lookup_learn(struct ns *ns, struct inode *dir, const char *name, const struct news *news,
			struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode;
	int ret = inode_learn_locked(ns, dir, name, news, &inode);

	if (ret == -ENOENT) {
		dir->last_miss = hash_text(name);
		dir->last_miss_at = clock_now();
	}
	if (ret)
		*out = (struct ns_entry){ .name_ttl = ns_trust_left(ns, news->asked_at) };
	else
		inode_describe_locked(ns, inode, out);
	return ret;
}

int ns_lookup(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	int ret = -EAGAIN;

	for (int attempt = 0; attempt < LOOKUP_ATTEMPTS && ret == -EAGAIN; attempt++) {
		struct news news;

		if (lookup_cached(ns, dir, name, out))
			return 0;
		ret = ask_store(ns, dir, name, &news);
		if (!ret)
			ret = lookup_learn(ns, dir, name, &news, out);
	}
	/* The kernel then asks again, with the directory locked against changes. */
	return ret == -EAGAIN ? -ESTALE : ret;
}

int ns_confirm_absent(struct ns *ns, struct inode *dir, const char *name)
{
	struct news news;
	bool just_missed;
	int ret;

	pthread_mutex_lock(&ns->lock);
	just_missed =
		dir->last_miss == hash_text(name) && clock_now() - dir->last_miss_at < JUST_NOW;
	pthread_mutex_unlock(&ns->lock);
	if (just_missed)
		return 0;
	ret = ask_store(ns, dir, name, &news);
	return !ret && news.kind != NEWS_ABSENT ? -EEXIST : ret;
}
