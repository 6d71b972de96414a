#include "readdir.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dir_spool.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/path_pin.h"
#include "ns/prefetch/list_prefetch.h"
#include "ns/prefetch/walk_prefetch.h"

/*
 * GNU rm reads each directory twice in a row, first to see whether it is empty. So a prefetched
 * page also serves a second reading that follows within this time, if the first stopped early.
 */
#define REREAD_TIME (20 * MSEC)

enum {
	DOT_ENTRIES = 2 /* "." and "..", at positions 0 and 1 */
};

int ns_opendir(struct ns *ns, struct inode *dir, pid_t thread, struct ns_dir **out)
{
	struct ns_dir *handle = calloc(1, sizeof(*handle));
	LOCK_GUARD(&ns->lock);

	if (!handle)
		return -ENOMEM;
	handle->inode = dir;
	handle->thread = thread;
	handle->spool.cache = ns->config.cache;
	dir->refs++;
	dir->opens++;
	DL_APPEND(ns->dirs, handle);
	*out = handle;
	return 0;
}

/* Record whether the handle's thread is in the middle of the directory; see lookup/absence.h. */
static void set_reading(struct ns *ns, const struct ns_dir *handle, bool reading)
{
	LOCK_GUARD(&ns->lock);

	if (reading)
		handle->inode->reader = handle->thread;
	else if (handle->inode->reader == handle->thread)
		handle->inode->reader = 0;
}

static void rewind_dir(struct ns *ns, struct ns_dir *handle)
{
	if (handle->started_at)
		set_reading(ns, handle, false);
	listing_clear(&ns->listings, &handle->ahead);
	handle->asked_ahead = false;
	name_spool_clear(&handle->spool);
	fields_free(&handle->unsaved);
	fields_free(&handle->deferred);
	free(handle->cursor);
	free(handle->last_name);
	handle->cursor = handle->last_name = NULL;
	handle->started_at = handle->error = handle->at_end = 0;
}

void ns_closedir(struct ns *ns, struct ns_dir *handle)
{
	rewind_dir(ns, handle);

	LOCK_GUARD(&ns->lock);
	DL_DELETE(ns->dirs, handle);
	inode_closed_locked(ns, handle->inode);
	free(handle);
}

void readdir_close_all(struct ns *ns)
{
	struct ns_dir *handle, *following;

	ASSUME_LOCKED(&ns->lock); /* no other thread is left to open or close one */
	DL_FOREACH_SAFE(ns->dirs, handle, following)
		ns_closedir(ns, handle);
}

/*
 * Metadata can make a page several times the work for the store, and it is good only for one ttl.
 * So a listing that has gone on for longer than that asks for it only while names are looked up.
 */
static bool wants_metadata(struct ns *ns, const struct ns_dir *handle)
{
	return ns->config.attrs && (!handle->last_name || ttl_left(ns, handle->started_at) ||
				    list_prefetch_is_busy(&ns->listings));
}

static int fetch_page(const struct path_pin *dir, struct ns_dir *handle, struct listing_page **out)
{
	char after[2 * STORE_KEY_MAX];
	struct store_req list = { .op = STORE_LIST,
				  .key = dir->key.text,
				  .start_after = handle->last_name ? after : NULL,
				  .cursor = handle->cursor,
				  .with_meta = wants_metadata(dir->ns, handle),
				  .may_be_cached = true };
	int64_t asked_at = clock_now();
	int ret;

	snprintf(after, sizeof(after), "%s%s", dir->key.text, handle->last_name ?: "");
	store_call(dir->ns->config.store, &list);
	ret = store_report(&list);
	*out = ret ? NULL
		   : page_create(dir->key.text, handle->last_name, &list.reply.page, asked_at);
	if (*out)
		(*out)->from_index = list.reply.cached;
	store_req_fini(&list);
	return ret ?: *out ? 0 : -ENOMEM;
}

bool readdir_page_is_outdated_locked(const struct path_pin *dir, const struct listing_page *page)
{
	struct inode *inode = dir->inode;

	for (const struct inode *child = inode->children; child; child = child->sibling_next)
		if (page->asked_at < inode_state(child).stored_at)
			return true;
	return page->asked_at < MAX(inode->changed_at, inode_expired_at_locked(dir->ns, inode)) ||
	       path_changed_since_locked(dir->ns, inode, page->asked_at);
}

/* Return: the first page, if it has been prefetched and this mount has changed nothing since. */
static struct listing_page *take_prefetched_page(const struct path_pin *dir)
{
	struct ns *ns = dir->ns;
	struct listing_page *page = walk_prefetch_take(&ns->listings, dir->key.text);
	LOCK_GUARD(&ns->lock);
	bool is_reread = !page && clock_now() < dir->inode->reread_until;

	dir->inode->reread_until =
		page ? clock_add(clock_now(), MIN(REREAD_TIME, ttl_left(ns, page->asked_at))) : 0;
	if (is_reread)
		page = listing_get_first(&ns->listings, &dir->inode->listing);
	if (page && readdir_page_is_outdated_locked(dir, page)) {
		listing_put_page(&ns->listings, page);
		return NULL;
	}
	return page;
}

/* Return: the page that was requested ahead, if this mount has changed no name here since. */
static struct listing_page *take_next_page(const struct path_pin *dir, struct ns_dir *handle)
{
	struct ns *ns = dir->ns;
	struct listing_page *page = list_prefetch_take_next_page(&ns->listings, &handle->ahead);
	LOCK_GUARD(&ns->lock);

	if (page && (path_changed_since_locked(ns, dir->inode, page->asked_at) ||
		     page->asked_at < MAX(dir->inode->changed_at, dir->inode->forgotten_at))) {
		listing_put_page(&ns->listings, page);
		return NULL;
	}
	/* A slow reader is better served by pages whose attributes have not yet expired. */
	if (page && ttl_left(ns, page->asked_at))
		handle->asked_ahead = false;
	return page;
}

static void request_next_page(struct ns *ns, struct ns_dir *handle)
{
	if (!handle->cursor || handle->error || handle->asked_ahead || !ns->config.ttl)
		return;
	handle->asked_ahead = true;
	list_prefetch_next_page(&ns->listings, &handle->ahead, handle->key.text,
				handle->last_name ?: "", handle->cursor,
				wants_metadata(ns, handle));
}

/*
 * A job may list a directory and some of those in it, pass a barrier, and list the next. It must
 * not be served a page from before the barrier. find, du and git can be told from such a job at
 * once, because they keep the parent open.
 */
static bool may_be_a_job(const struct path_pin *dir)
{
	const struct inode *parent = dir->inode->parent;
	LOCK_GUARD(&dir->ns->lock);

	return dir->ns->config.recheck_missing && parent && !parent->opens;
}

static void prefetch_subdirs(const struct path_pin *dir, struct listing_page *first)
{
	struct walk_path path = { .needs_proof = may_be_a_job(dir) };

	for (struct inode *inode = dir->inode; inode && path.count < WALK_LEVELS_MAX;
	     inode = inode->parent)
		path.levels[path.count++] = (struct walk_level){ &inode->listing, inode->name };
	walk_prefetch_note_read(&dir->ns->listings, &path, first);
}

/* Get and spool the next page. After a failure, another call asks for the same page. */
static int read_page(struct ns *ns, struct ns_dir *handle)
{
	PIN_PATH(pin, ns, handle->inode);
	bool is_first = !handle->started_at;
	struct listing_page *page = NULL;
	int ret;

	if (is_first) {
		handle->started_at = clock_now();
		dir_mtime_begin_listing(ns, handle->inode, &handle->digest);
		dir_spool_add_unsaved(ns, handle);
		page = take_prefetched_page(&pin);
	}
	/* If the directory has been renamed, the cursor belongs to its old key. */
	if (strcmp(pin.key.text, handle->key.text) != 0) {
		handle->key = pin.key;
		free(handle->cursor);
		handle->cursor = NULL;
		listing_clear(&ns->listings, &handle->ahead);
	} else if (!is_first) {
		page = take_next_page(&pin, handle);
	}
	ret = page ? 0 : fetch_page(&pin, handle, &page);
	if (ret)
		return ret;
	if (is_first)
		prefetch_subdirs(&pin, page);
	dir_spool_add_page(ns, handle, page);
	listing_add(&ns->listings, &handle->inode->listing, page);
	listing_put_page(&ns->listings, page);
	set_reading(ns, handle, true);
	return 0;
}

bool readdir_compare_first_page(struct ns *ns, struct inode *dir, struct listing_page *page)
{
	PIN_PATH(pin, ns, dir);
	struct ns_dir handle = { .inode = dir, .key = pin.key, .spool.cache = ns->config.cache };
	bool outdated;

	dir_mtime_begin_listing(ns, dir, &handle.digest);
	dir_spool_add_unsaved(ns, &handle);
	LOCK(&ns->lock);
	outdated = readdir_page_is_outdated_locked(&pin, page);
	UNLOCK(&ns->lock);
	if (!outdated)
		dir_spool_add_page(ns, &handle, page);
	rewind_dir(ns, &handle);
	return !outdated;
}

/* The program is being told that there are no more entries. */
static void end_reading(struct ns *ns, const struct ns_dir *handle)
{
	set_reading(ns, handle, false);

	LOCK_GUARD(&ns->lock);
	handle->inode->reread_until = 0;
}

static mode_t type_of_tag(enum type_tag tag)
{
	return DTTOIF(tag - TAG_UNKNOWN);
}

/* Turn the spooled @text into an entry. Return: false if this mount has since removed the name. */
static bool describe(struct ns *ns, struct ns_dir *handle, const char *text, struct ns_dirent *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, handle->inode, text + 1);
	struct ns_key key;

	snprintf(out->name, sizeof(out->name), "%.*s", NAME_MAX, text + 1);
	out->type = type_of_tag(*text);
	if (!inode) {
		key_join(ns, &handle->key, out->name, *text == TAG_DIR ? "/" : "", &key);
		out->number = inode_number_locked(ns, key.text);
		return !name_removed_since_locked(ns, handle->inode, out->name, handle->started_at);
	}
	out->number = inode->number;
	if (inode->validated_at >= handle->started_at || inode_unsaved_locked(inode) ||
	    (!out->type && inode_ttl_left_locked(ns, inode, inode->validated_at)))
		out->type = inode->type;
	return true;
}

static void describe_dots(struct ns *ns, const struct inode *dir, bool parent,
			  struct ns_dirent *out)
{
	LOCK_GUARD(&ns->lock);

	*out = (struct ns_dirent){ .name = { '.', parent ? '.' : '\0' },
				   .number = parent && dir->parent ? dir->parent->number
								   : dir->number,
				   .type = S_IFDIR };
}

int ns_readdir(struct ns *ns, struct ns_dir *handle, uint64_t *position, bool may_wait,
	       struct ns_dirent *out)
{
	char text[NAME_SPOOL_STRING_MAX];
	uint64_t at = *position - DOT_ENTRIES;

	if (*position == 0)
		rewind_dir(ns, handle);
	if (*position < DOT_ENTRIES) {
		describe_dots(ns, handle->inode, (*position)++, out);
		return 0;
	}
	/* A program that comes back for more names is likely to read them all. */
	if (may_wait && at)
		request_next_page(ns, handle);
	for (;;) {
		int ret = handle->error ?: name_spool_read(&handle->spool, &at, text);

		if (!ret && describe(ns, handle, text, out)) {
			*position = at + DOT_ENTRIES;
			return 0;
		}
		if (ret == -ENOENT && !handle->at_end)
			ret = may_wait ? read_page(ns, handle) : -EAGAIN;
		else if (ret == -ENOENT && may_wait)
			end_reading(ns, handle);
		if (ret)
			return ret;
	}
}
