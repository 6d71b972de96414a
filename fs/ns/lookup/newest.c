#include "newest.h"

#include "query.h"

/*
 * A reply is of no use if that of a later request for the same name has overtaken it. So each
 * further attempt means that some other lookup has succeeded.
 */
enum {
	NEWEST_ATTEMPTS = 16
};

struct newest_search {
	struct ns *ns;
	struct inode *dir;
	const char *name;
	struct ns_key key;
	bool to_read;
	uint64_t size; /* of the latest version that has been seen */
};

/* Return: a reference to the name's inode, if the store has shown it during this system call. */
static struct inode *take_current(const struct newest_search *search)
{
	struct ns *ns = search->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, search->dir, search->name);
	struct file_state state;

	if (!inode)
		return NULL;
	/* Detaching it later would outdate the reply that is about to be asked for. */
	state = inode_state(inode);
	if (state.broken && !inode->frozen) {
		if (inode_is_beyond_use_locked(inode, &state))
			inode_detach_locked(ns, inode);
		return NULL;
	}
	if (!state.unsaved && inode->validated_at < (store_call_start() ?: FOREVER))
		return NULL;
	inode_use_locked(ns, inode);
	return inode;
}

/* A HEAD and then a GET could each find another version, so one GET does for both if it can. */
static int ask(struct newest_search *search, struct lookup_result *out, struct version **pages)
{
	struct object_prefetch get = { .key = search->key.text };
	struct head_result head = { .asked_at = clock_now() };
	struct ns *ns = search->ns;

	if (!search->to_read || search->size > FILE_WHOLE_MAX)
		return query_head(ns, get.key, false, false, out);
	head.result = object_fetch_newest(ns->config.cache, &get);
	if (head.result && head.result != -ENOENT) {
		search->to_read = head.result == -EFBIG; /* a later version may be small again */
		return query_head(ns, get.key, false, false, out);
	}
	head.object = get.object;
	fields_move(&head.meta, &get.meta);
	result_from_head(ns, &head, false, out);
	*pages = get.pages;
	return 0;
}

static int ask_and_apply(struct newest_search *search, struct inode **out)
{
	struct lookup_result result = { 0 };
	struct version *pages = NULL;
	struct ns *ns = search->ns;
	int ret = ask(search, &result, &pages);
	LOCK_GUARD(&ns->lock);

	if (!ret)
		ret = result_apply_locked(ns, search->dir, search->name, &result, out);
	fields_free(&result.meta);
	if (ret || !(*out)->file) {
		object_prefetch_discard(pages);
		return ret;
	}
	object_prefetch_hand_over(pages, (*out)->file);
	inode_retain_locked(ns, *out);
	return 0;
}

static bool will_do(struct newest_search *search, struct inode *inode)
{
	struct file_state state = inode_state(inode);

	search->size = state.size;
	return !inode->file ||
	       (state.has_meta &&
		(!search->to_read || state.size > FILE_WHOLE_MAX || file_is_cached(inode->file)));
}

static int find(struct newest_search *search, struct inode **out)
{
	struct inode *inode = take_current(search);
	int ret = 0;

	for (int i = 0; i < NEWEST_ATTEMPTS && !(inode && will_do(search, inode)); i++) {
		if (inode)
			ns_forget(search->ns, inode, 1);
		inode = NULL;
		ret = ask_and_apply(search, &inode);
		if (ret && ret != -EAGAIN)
			break;
	}
	*out = inode;
	return ret;
}

/* Pinning a file pins its parent too. */
int newest_find(struct ns *ns, struct inode *inode, const char *name, bool to_read,
		struct inode **out)
{
	PIN_PATH(pin, ns, inode);
	struct newest_search search = { .ns = ns,
					.dir = name ? inode : inode->parent,
					.name = name ?: inode->name,
					.key = pin.key,
					.to_read = to_read,
					.size = inode_state(inode).size };

	return (name ? key_join(ns, &pin.key, name, "", &search.key) : 0) ?: find(&search, out);
}
