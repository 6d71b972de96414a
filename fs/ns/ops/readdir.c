#include "readdir.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/name_spool.h"
#include "dir_mtime.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/path_pin.h"
#include "ns/lookup/result.h"
#include "ns/prefetch/list_prefetch.h"
#include "ns/prefetch/walk_prefetch.h"
#include "transport/hidden_keys.h"

/*
 * GNU rm reads each directory twice in a row, first to see whether it is empty. So a prefetched
 * page also serves a second reading that follows within this time, if the first stopped early.
 */
#define REREAD_TIME (20 * MSEC)

/* The type of a spooled name, as one letter: TAG_UNKNOWN plus its d_type. */
enum type_tag {
	TAG_UNKNOWN = 'a', /* any kind of file, or a marker in the old style */
	TAG_FILE = TAG_UNKNOWN + DT_REG,
	TAG_DIR = TAG_UNKNOWN + DT_DIR
};

enum {
	DOT_ENTRIES = 2 /* "." and "..", at positions 0 and 1 */
};

struct ns_dir {
	struct inode *inode;
	pid_t thread; /* that has opened it */
	struct name_spool spool;
	int64_t started_at; /* when the first page was requested, or 0 */
	struct listing_digest digest;
	bool at_end;
	int error; /* a name could not be spooled, so every read fails until a rewind */

	/* The names of the unsaved entries, sorted. readdir returns these first. */
	struct fields unsaved;
	struct fields deferred; /* keys that wait for the next page, each with its tag */
	struct ns_key key;	/* the directory's key when the last page was requested */
	char *cursor;		/* the store's cursor for the next page */
	char *last_name;	/* the last entry that the store has listed so far */

	struct dir_listing ahead; /* holds the next page while the program reads this one */
	/* That page has been requested. If that did not pay, this stays set, and no more are. */
	bool asked_ahead;
	struct ns_dir *prev, *next;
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

static int by_field_name(const void *left, const void *right)
{
	return strcmp(((const struct field *)left)->name, ((const struct field *)right)->name);
}

static void record(struct ns_dir *handle, enum type_tag tag, const char *name)
{
	char text[1 + NAME_MAX + 1];

	snprintf(text, sizeof(text), "%c%s", tag, name);
	handle->error = handle->error ?: name_spool_add(&handle->spool, text);
	name_digest_add(&handle->digest.names, name, 1);
}

/*
 * Call this before the first page is requested, so that a file committed meanwhile is not missed.
 */
static void add_unsaved(struct ns *ns, struct ns_dir *handle)
{
	struct fields *names = &handle->unsaved;
	LOCK_GUARD(&ns->lock);

	for (struct inode *child = handle->inode->children; child; child = child->sibling_next) {
		if (inode_unsaved_locked(child)) {
			record(handle, child->file ? TAG_UNKNOWN : TAG_DIR, child->name);
			fields_add(names, child->name, "");
		}
	}
	if (names->count)
		qsort(names->items, names->count, sizeof(*names->items), by_field_name);
	handle->error = handle->error ?: fields_error(names);
}

static bool was_listed_as_unsaved(const struct ns_dir *handle, char *name)
{
	return handle->unsaved.count &&
	       bsearch(&(struct field){ name, NULL }, handle->unsaved.items, handle->unsaved.count,
		       sizeof(struct field), by_field_name);
}

static bool is_path_component(const char *name, size_t len)
{
	return len && len <= NAME_MAX && !memchr(name, '/', len) &&
	       !(len <= 2 && strspn(name, ".") >= len) && utf8_valid(name);
}

/* The length of the name in @key, without a directory's suffix. */
static size_t name_len(const char *key, enum type_tag tag)
{
	size_t len = strlen(key);

	if (tag != TAG_DIR)
		return len;
	return len - (key[len - 1] == '/' ? 1 : strlen(FOLDER_SUFFIX));
}

/*
 * Whether @page has the directory key @name + @suffix, and that key sorts after @key. Whatever the
 * result, @name + @suffix is written to @later.
 */
static bool has_later_key(const struct store_page *page, const char *key, const char *name,
			  const char *suffix, char later[NAME_MAX + sizeof(FOLDER_SUFFIX)])
{
	const struct store_entry *entry;

	stpcpy(stpcpy(later, name), suffix);
	entry = strcmp(later, key) > 0 ? store_page_find(page, later) : NULL;
	return entry && !entry->object.size;
}

static void add_key(struct ns *ns, struct ns_dir *handle, const struct store_page *page,
		    const char *key, enum type_tag tag)
{
	char name[NAME_MAX + 1], later[NAME_MAX + sizeof(FOLDER_SUFFIX)];
	size_t len = name_len(key, tag);

	if (!*handle->key.text && key_is_hidden(key))
		return;
	if (!is_path_component(key, len)) {
		if (!atomic_exchange(&ns->warned_of_keys, true))
			log_warn("hiding keys that are no valid path, such as \"%s%s\"",
				 handle->key.text, key);
		return;
	}
	*(char *)mempcpy(name, key, len) = '\0';
	if (was_listed_as_unsaved(handle, name) || has_later_key(page, key, name, "/", later) ||
	    has_later_key(page, key, name, FOLDER_SUFFIX, later))
		return;
	if (page->next && (!page->count || strcmp(later, page->entries[page->count - 1].name) > 0))
		fields_addf(&handle->deferred, key, "%c", tag);
	else
		record(handle, tag, name);
}

/* A marker in the old style is left unknown, since TAG_DIR stands for a key with a suffix. */
static enum type_tag tag_from_meta(const struct ns *ns, struct entry_ref ref)
{
	struct lookup_result result = { .kind = NAME_FILE, .object = entry_at(ref)->object };
	mode_t type = entry_get_meta(ref, &result.meta) ? result_type(ns, &result) : 0;

	fields_free(&result.meta);
	return type == S_IFDIR ? TAG_UNKNOWN : TAG_UNKNOWN + IFTODT(type);
}

static enum type_tag tag_of(struct ns *ns, struct entry_ref ref)
{
	const struct store_entry *entry = entry_at(ref);

	if (is_subdir(entry))
		return TAG_DIR;
	if (is_folder_marker(entry)) {
		ns->has_folder_markers = true;
		return TAG_DIR;
	}
	return type_needs_metadata(ns, entry->object.size) ? tag_from_meta(ns, ref) : TAG_FILE;
}

/*
 * If the directory was renamed between two pages, the listing resumes after the last name, and not
 * from the cursor. If that name was a subdirectory, the store lists it again, so the duplicate is
 * skipped here.
 */
static void add_page(struct ns *ns, struct ns_dir *handle, struct listing_page *from)
{
	const struct store_page *page =
		&(struct store_page){ from->entries, from->count, from->cursor };
	struct fields deferred = { 0 };

	fields_move(&deferred, &handle->deferred);
	for (size_t i = 0; i < deferred.count; i++)
		add_key(ns, handle, page, deferred.items[i].name, *deferred.items[i].value);
	fields_free(&deferred);
	for (size_t i = 0; i < page->count; i++) {
		const struct store_entry *entry = &page->entries[i];

		if (!*entry->name) {
			LOCK_GUARD(&ns->lock);
			handle->inode->has_marker = true;
		} else if (!handle->last_name || strcmp(entry->name, handle->last_name) != 0) {
			add_key(ns, handle, page, entry->name,
				tag_of(ns, (struct entry_ref){ from, i }));
		}
	}
	handle->error = handle->error ?: fields_error(&handle->deferred);
}

static void spool_page(struct ns *ns, struct ns_dir *handle, struct listing_page *page)
{
	char *last_name = page->count ? strdup(page->entries[page->count - 1].name) : NULL;

	if (page->count && !last_name)
		handle->error = -ENOMEM;
	/*
	 * The caller has read all the names spooled so far, and only a backward seek needs them
	 * again. So they may be dropped if they cannot be written to disk.
	 */
	name_spool_spill(&handle->spool, true);
	add_page(ns, handle, page);
	if (last_name) {
		free(handle->last_name);
		handle->last_name = last_name;
	}
	free(handle->cursor);
	handle->cursor = page->cursor ? strdup(page->cursor) : NULL;
	if (page->cursor && !handle->cursor)
		handle->error = -ENOMEM;
	handle->at_end = page->last;
	if (!handle->digest.pages++)
		handle->digest.asked_at = page->asked_at;
	if (!handle->error)
		dir_mtime_note_page(ns, handle->inode, &handle->digest, page->last);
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
		add_unsaved(ns, handle);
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
	spool_page(ns, handle, page);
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
	add_unsaved(ns, &handle);
	LOCK(&ns->lock);
	outdated = readdir_page_is_outdated_locked(&pin, page);
	UNLOCK(&ns->lock);
	if (!outdated)
		spool_page(ns, &handle, page);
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
