/*
 * Listing a directory: the files that are not stored yet, then the store's pages as they are
 * needed. A handle keeps the names that it has given out, so a position can be asked for again.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "inode.h"

struct listed {
	struct news news; /* NEWS_ABSENT for a file that only we have */
	UT_hash_handle hh;
	char name[];
};

struct ns_dir {
	struct inode *inode;
	struct listed *by_name, **items;
	size_t count, room;
	struct store_req list;	/* holds the last page */
	struct key reached;	/* the last name in the pages so far */
	int64_t asked_at;	/* for the last page */
	bool absorbed, started; /* the last page is in @items; there is one */
	struct ns_dir *prev, *next;
};

int ns_opendir(struct ns *ns, struct inode *dir, struct ns_dir **out)
{
	struct ns_dir *handle = calloc(1, sizeof(*handle));
	LOCK_GUARD(&ns->lock);

	if (!handle)
		return -ENOMEM;
	handle->inode = dir;
	handle->list = (struct store_req){ .op = STORE_LIST, .key = dir->key };
	dir->refs++;
	dir->opens++;
	DL_APPEND(ns->dirs, handle);
	*out = handle;
	return 0;
}

static void rewind_dir(struct ns_dir *handle)
{
	HASH_CLEAR(hh, handle->by_name);
	while (handle->count)
		free(handle->items[--handle->count]);
	store_req_fini(&handle->list);
	handle->reached.text[0] = '\0';
	handle->started = false;
}

void ns_closedir(struct ns *ns, struct ns_dir *handle)
{
	rewind_dir(handle);
	free(handle->items);

	LOCK_GUARD(&ns->lock);
	DL_DELETE(ns->dirs, handle);
	inode_closed_locked(ns, handle->inode);
	free(handle);
}

void ns_close_dirs(struct ns *ns)
{
	struct ns_dir *handle, *following;

	DL_FOREACH_SAFE(ns->dirs, handle, following)
		ns_closedir(ns, handle);
}

/* A name comes once. A directory hides a stored file of its name, which sorts before it. */
static int add_name(struct ns_dir *handle, const char *name, size_t len, const struct news *news)
{
	struct listed *item;

	HASH_FIND(hh, handle->by_name, name, len, item);
	if (item) {
		if (item->news.kind == NEWS_FILE)
			item->news = *news;
		return 0;
	}
	if (handle->count == handle->room) {
		size_t room = MAX(2 * handle->room, 64);
		struct listed **items = reallocarray(handle->items, room, sizeof(struct listed *));

		if (!items)
			return -ENOMEM;
		handle->items = items;
		handle->room = room;
	}
	item = calloc(1, sizeof(*item) + len + 1);
	if (!item)
		return -ENOMEM;
	item->news = *news;
	memcpy(item->name, name, len);
	HASH_ADD_KEYPTR(hh, handle->by_name, item->name, len, item);
	if (!HASH_ADDED(item->hh)) {
		free(item);
		return -ENOMEM;
	}
	handle->items[handle->count++] = item;
	return 0;
}

/* Before the first page is asked for: whatever is committed later is in one or the other. */
static int add_unsaved(struct ns *ns, struct ns_dir *handle)
{
	LOCK_GUARD(&ns->lock);
	int ret = 0;

	for (struct inode *child = handle->inode->children; child && !ret;
	     child = child->by_name.next)
		if (child->file && inode_unsaved_locked(child))
			ret = add_name(handle, child->by_name.key, child->by_name.keylen,
				       &(struct news){ .kind = NEWS_ABSENT });
	return ret;
}

static bool is_path_component(const char *name, size_t len)
{
	return len && len <= NAME_MAX && !memchr(name, '/', len) &&
	       !(len <= 2 && strspn(name, ".") == len);
}

static int add_entry(struct ns *ns, struct ns_dir *handle, const struct store_entry *entry)
{
	size_t len = strlen(entry->name);
	bool is_dir = len && entry->name[len - 1] == '/';
	struct news news = { .kind = is_dir ? NEWS_DIR : NEWS_FILE,
			     .asked_at = handle->asked_at,
			     .object = entry->object };

	if (!len) {
		LOCK_GUARD(&ns->lock);
		handle->inode->has_marker = true;
		return 0;
	}
	snprintf(handle->reached.text, sizeof(handle->reached.text), "%s", entry->name);
	if (is_path_component(entry->name, len - is_dir) && utf8_valid(entry->name))
		return add_name(handle, entry->name, len - is_dir, &news);
	if (!atomic_exchange(&ns->warned_of_keys, true))
		log_warn("hiding keys that are no valid path, such as \"%s%s\"", handle->inode->key,
			 entry->name);
	return 0;
}

/* After a failure it can be called again, and goes on from where it was. */
static int read_page(struct ns *ns, struct ns_dir *handle)
{
	const struct store_page *page = &handle->list.reply.page;
	int ret = 0;

	if (!handle->started) {
		rewind_dir(handle);
		ret = add_unsaved(ns, handle);
		if (ret)
			return ret;
	}
	if (!handle->started || handle->absorbed) {
		handle->asked_at = clock_now();
		if (handle->started ? store_next_page(ns->config.store, &handle->list)
				    : store_call(ns->config.store, &handle->list))
			return store_report(&handle->list);
		handle->started = true;
	}
	for (size_t i = 0; i < page->count && !ret; i++)
		ret = add_entry(ns, handle, &page->entries[i]);
	handle->absorbed = !ret;
	return ret;
}

static bool at_end(const struct ns_dir *handle)
{
	return handle->started && handle->absorbed && !handle->list.reply.page.next;
}

/* A file is certain once the pages have passed the place where a directory of its name would be. */
static bool is_certain(const struct ns_dir *handle, size_t index)
{
	const struct listed *item;
	size_t len;

	if (!handle->started || index >= handle->count)
		return false;
	item = handle->items[index];
	len = strlen(item->name);
	return item->news.kind != NEWS_FILE || at_end(handle) ||
	       strncmp(handle->reached.text, item->name, len) != 0 ||
	       (unsigned char)handle->reached.text[len] > '/';
}

static void describe_bare(uint64_t number, bool is_dir, struct ns_entry *out)
{
	*out = (struct ns_entry){ .attr = { .st_ino = number,
					    .st_mode = is_dir ? S_IFDIR : S_IFREG } };
}

static void describe(struct ns *ns, struct inode *dir, const struct listed *item, bool lookup,
		     struct ns_entry *out)
{
	bool is_dir = item->news.kind == NEWS_DIR;
	LOCK_GUARD(&ns->lock);
	struct inode *inode;
	struct key key;

	/* Without its ETag a file cannot be read, and is left to an ordinary lookup. */
	if (lookup && (is_dir || *item->news.object.etag) &&
	    inode_learn_locked(ns, dir, item->name, &item->news, &inode) == 0) {
		inode_describe_locked(ns, inode, out);
		return;
	}
	inode = inode_child_locked(dir, item->name);
	inode_key(ns, dir, item->name, is_dir, &key);
	describe_bare(inode ? inode->number : inode_number_locked(ns, key.text), is_dir, out);
}

int ns_readdir(struct ns *ns, struct ns_dir *handle, size_t position, bool lookup, bool may_wait,
	       struct ns_dirent *out)
{
	struct inode *dir = handle->inode;

	if (position == 0)
		rewind_dir(handle);
	if (position < NS_DOT_ENTRIES) {
		out->name = position ? ".." : ".";
		describe_bare(position && dir->parent ? dir->parent->number : dir->number, true,
			      &out->entry);
		return 0;
	}
	position -= NS_DOT_ENTRIES;
	while (!is_certain(handle, position)) {
		int ret = at_end(handle) ? -ENOENT : may_wait ? read_page(ns, handle) : -EAGAIN;

		if (ret)
			return ret;
	}
	out->name = handle->items[position]->name;
	describe(ns, dir, handle->items[position], lookup, &out->entry);
	return 0;
}
