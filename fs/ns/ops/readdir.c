/*
 * Listing a directory: what is not stored yet, then the store's pages as they are needed.
 *
 * A handle writes each name on a spool, after a letter for its type, and a position is a place on
 * that. So any position can be asked for again, whatever has happened to the directory.
 *
 * One name can have up to three keys, which need not be neighbours: "a", "a/" and "a_$folder$".
 * Only the last of them goes on the spool, which lets a directory hide a file. A key waits for the
 * next page if that could have a later one.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cache/name_spool.h"
#include "ns/lookup/result.h"

enum letter {
	LETTER_FILE = 'f',
	LETTER_DIR = 'd',
	LETTER_OPEN = '?' /* a file, a symbolic link, or a marker in the old style */
};

enum {
	DOT_ENTRIES = 2
};

struct ns_dir {
	struct inode *inode;
	struct name_spool spool;
	int64_t started_at; /* 0 before the first page */
	bool at_end;
	int error; /* for want of memory the spool has a gap, so only a rewind helps */

	struct fields unsaved;	/* the names that came first, sorted */
	struct fields waiting;	/* keys, each with its letter */
	struct key key;		/* the directory's, when it was last asked for */
	char *cursor, *reached; /* of the next page; and the last name so far */
	struct ns_dir *prev, *next;
};

int ns_opendir(struct ns *ns, struct inode *dir, struct ns_dir **out)
{
	struct ns_dir *handle = calloc(1, sizeof(*handle));
	LOCK_GUARD(&ns->lock);

	if (!handle)
		return -ENOMEM;
	handle->inode = dir;
	handle->spool.cache = ns->config.cache;
	dir->refs++;
	dir->opens++;
	DL_APPEND(ns->dirs, handle);
	*out = handle;
	return 0;
}

static void rewind_dir(struct ns_dir *handle)
{
	name_spool_clear(&handle->spool);
	fields_free(&handle->unsaved);
	fields_free(&handle->waiting);
	free(handle->cursor);
	free(handle->reached);
	handle->cursor = handle->reached = NULL;
	handle->started_at = handle->error = handle->at_end = 0;
}

void ns_closedir(struct ns *ns, struct ns_dir *handle)
{
	rewind_dir(handle);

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

static int by_field_name(const void *left, const void *right)
{
	return strcmp(((const struct field *)left)->name, ((const struct field *)right)->name);
}

static void record(struct ns_dir *handle, enum letter letter, const char *name)
{
	char text[1 + NAME_MAX + 1];

	snprintf(text, sizeof(text), "%c%s", letter, name);
	handle->error = handle->error ?: name_spool_add(&handle->spool, text);
}

/* Before the first page is asked for: whatever is committed later is in one or the other. */
static void add_unsaved(struct ns *ns, struct ns_dir *handle)
{
	struct fields *names = &handle->unsaved;
	LOCK_GUARD(&ns->lock);

	for (struct inode *child = handle->inode->children; child; child = child->by_name.next) {
		if (inode_unsaved_locked(child)) {
			record(handle, child->file ? LETTER_OPEN : LETTER_DIR, child->name);
			fields_add(names, child->name, "");
		}
	}
	if (names->count)
		qsort(names->items, names->count, sizeof(*names->items), by_field_name);
	handle->error = handle->error ?: fields_error(names);
}

static bool came_first(const struct ns_dir *handle, char *name)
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

/* The length of the name that @key is one of the keys of. */
static size_t name_len(const char *key, enum letter letter)
{
	size_t len = strlen(key);

	if (letter != LETTER_DIR)
		return len;
	return len - (key[len - 1] == '/' ? 1 : strlen(FOLDER_SUFFIX));
}

static bool has_later_key(const struct store_page *page, const char *key, const char *name,
			  const char *suffix, char later[NAME_MAX + sizeof(FOLDER_SUFFIX)])
{
	const struct store_entry *entry;

	stpcpy(stpcpy(later, name), suffix);
	entry = strcmp(later, key) > 0 ? store_page_find(page, later) : NULL;
	return entry && !entry->object.size;
}

static void add_key(struct ns *ns, struct ns_dir *handle, const struct store_page *page,
		    const char *key, enum letter letter)
{
	char name[NAME_MAX + 1], later[NAME_MAX + sizeof(FOLDER_SUFFIX)];
	size_t len = name_len(key, letter);

	if (!is_path_component(key, len)) {
		if (!atomic_exchange(&ns->warned_of_keys, true))
			log_warn("hiding keys that are no valid path, such as \"%s%s\"",
				 handle->key.text, key);
		return;
	}
	*(char *)mempcpy(name, key, len) = '\0';
	if (came_first(handle, name) || has_later_key(page, key, name, "/", later) ||
	    has_later_key(page, key, name, FOLDER_SUFFIX, later))
		return;
	if (page->next && (!page->count || strcmp(later, page->entries[page->count - 1].name) > 0))
		fields_addf(&handle->waiting, key, "%c", letter);
	else
		record(handle, letter, name);
}

static enum letter letter_of(struct ns *ns, const struct store_entry *entry)
{
	if (entry->name[strlen(entry->name) - 1] == '/')
		return LETTER_DIR;
	if (is_folder_marker(entry)) {
		ns->has_folder_markers = true;
		return LETTER_DIR;
	}
	return news_type_is_open(ns, entry->object.size) ? LETTER_OPEN : LETTER_FILE;
}

/* After a rename, a directory that ended the last page comes again. */
static void add_page(struct ns *ns, struct ns_dir *handle, const struct store_page *page)
{
	struct fields waited = { 0 };

	fields_move(&waited, &handle->waiting);
	for (size_t i = 0; i < waited.count; i++)
		add_key(ns, handle, page, waited.items[i].name, *waited.items[i].value);
	fields_free(&waited);
	for (size_t i = 0; i < page->count; i++) {
		const struct store_entry *entry = &page->entries[i];

		if (!*entry->name) {
			LOCK_GUARD(&ns->lock);
			handle->inode->has_marker = true;
		} else if (!handle->reached || strcmp(entry->name, handle->reached) != 0) {
			add_key(ns, handle, page, entry->name, letter_of(ns, entry));
		}
	}
	handle->error = handle->error ?: fields_error(&handle->waiting);
}

static void take_page(const struct visit *dir, struct ns_dir *handle, struct store_page *page,
		      int64_t asked_at)
{
	char *reached = page->count ? strdup(page->entries[page->count - 1].name) : NULL;

	if (page->count && !reached)
		handle->error = -ENOMEM;
	name_spool_spill(&handle->spool, true); /* only a seek back would miss it */
	add_page(dir->ns, handle, page);
	listing_add(&dir->ns->listings, &dir->inode->listing, dir->key.text, handle->reached, page,
		    asked_at);
	if (reached) {
		free(handle->reached);
		handle->reached = reached;
	}
	free(handle->cursor);
	handle->cursor = page->next;
	handle->at_end = !page->next;
	page->next = NULL;
}

/* After a failure it can be called again, and goes on from where it was. */
static int read_page(struct ns *ns, struct ns_dir *handle)
{
	VISIT(visit, ns, handle->inode);
	struct store_req list = { .op = STORE_LIST, .key = visit.key.text };
	int64_t asked_at = clock_now();
	char after[2 * STORE_KEY_MAX];
	int ret;

	if (!handle->started_at) {
		handle->started_at = asked_at;
		add_unsaved(ns, handle);
	}
	if (strcmp(visit.key.text, handle->key.text) != 0) { /* the cursor is for the old name */
		handle->key = visit.key;
		free(handle->cursor);
		handle->cursor = NULL;
	}
	snprintf(after, sizeof(after), "%s%s", visit.key.text, handle->reached ?: "");
	list.start_after = handle->reached ? after : NULL;
	list.cursor = handle->cursor;
	store_call(ns->config.store, &list);
	ret = store_report(&list);
	if (!ret)
		take_page(&visit, handle, &list.reply.page, asked_at);
	store_req_fini(&list);
	return ret;
}

/* Return: false for a name that we have removed since it was listed. */
static bool describe(struct ns *ns, struct ns_dir *handle, const char *text, struct ns_dirent *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(handle->inode, text + 1);
	struct key key;

	snprintf(out->name, sizeof(out->name), "%.*s", NAME_MAX, text + 1);
	out->type = *text == LETTER_DIR ? S_IFDIR : *text == LETTER_FILE ? S_IFREG : 0;
	if (!inode) {
		key_join(ns, &handle->key, out->name, *text == LETTER_DIR ? "/" : "", &key);
		out->number = inode_number_locked(ns, key.text);
		return !news_was_removed_locked(ns, handle->inode, out->name, handle->started_at);
	}
	out->number = inode->number;
	if (inode->seen_at >= handle->started_at || inode_unsaved_locked(inode) ||
	    (!out->type && ns_trust_left(ns, inode->seen_at)))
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
		rewind_dir(handle);
	if (*position < DOT_ENTRIES) {
		describe_dots(ns, handle->inode, (*position)++, out);
		return 0;
	}
	for (;;) {
		int ret = handle->error ?: name_spool_read(&handle->spool, &at, text);

		if (!ret && describe(ns, handle, text, out)) {
			*position = at + DOT_ENTRIES;
			return 0;
		}
		if (ret == -ENOENT && !handle->at_end)
			ret = may_wait ? read_page(ns, handle) : -EAGAIN;
		if (ret)
			return ret;
	}
}
