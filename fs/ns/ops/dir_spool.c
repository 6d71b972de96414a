#include "dir_spool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "ns/lookup/result.h"
#include "transport/hidden_keys.h"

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

void dir_spool_add_unsaved(struct ns *ns, struct ns_dir *handle)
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

void dir_spool_add_page(struct ns *ns, struct ns_dir *handle, struct listing_page *page)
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
