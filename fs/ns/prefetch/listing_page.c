#include "listing_page.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MALLOC_OVERHEAD 24 /* an estimate, in bytes for each allocation */

static void page_free(struct listing_page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		if (page->states[i].head)
			fields_free(&page->states[i].head->meta);
		free(page->states[i].head);
		object_prefetch_discard(page->states[i].data);
		free(page->states[i].meta);
		store_entry_fini(&page->entries[i]);
	}
	free(page->entries);
	free(page->states);
	free(page->cursor);
	free(page->after);
	free(page->dir_key);
	free(page);
}

void page_put_locked(struct listing_page *page)
{
	if (--page->refs == 0)
		page_free(page);
}

void page_drop_locked(struct listing_cache *listings, struct dir_listing *listing,
		      struct listing_page *page)
{
	DL_DELETE(listing->pages, page);
	DL_DELETE2(listings->lru, page, lru_prev, lru_next);
	listings->size -= page->size;
	page->listing = NULL;
	page_put_locked(page);
}

void page_charge_locked(struct listing_cache *listings, struct listing_page *page, ssize_t change)
{
	struct listing_page *oldest, *following;

	if (!page->listing)
		return;
	page->size += change;
	listings->size += change;
	DL_FOREACH_SAFE2(listings->lru, oldest, following, lru_next)
	{
		if (listings->size <= listings->size_max)
			break;
		page_drop_locked(listings, oldest->listing, oldest);
	}
}

/*
 * Move an entry's metadata to its state, where it takes a third of the memory. If memory is short,
 * the entry is left without metadata. Return: an estimate of the memory that it uses.
 */
static size_t pack_meta(struct listing_page *page, size_t index)
{
	struct store_entry *entry = &page->entries[index];
	const struct field *items = entry->meta.items;
	size_t size = 1;
	char *at;

	for (size_t i = 0; i < entry->meta.count; i++)
		size += strlen(items[i].name) + strlen(items[i].value) + 2;
	at = page->states[index].meta = entry->has_meta ? calloc(1, size) : NULL;
	for (size_t i = 0; at && i < entry->meta.count; i++)
		at = stpcpy(stpcpy(at, items[i].name) + 1, items[i].value) + 1;
	fields_free(&entry->meta);
	entry->has_meta = false;
	page->has_meta |= at != NULL;
	return at ? size + MALLOC_OVERHEAD : 0;
}

bool entry_get_meta(struct entry_ref ref, struct fields *out)
{
	const char *name = ref.page->states[ref.index].meta;

	if (!name)
		return false;
	while (*name) {
		const char *value = name + strlen(name) + 1;

		fields_add(out, name, value);
		name = value + strlen(value) + 1;
	}
	if (!fields_error(out))
		return true;
	fields_free(out);
	return false;
}

/* Move the entries of @from to @page. Return: an estimate of the memory that the page uses. */
static size_t take_entries(struct listing_page *page, struct store_page *from)
{
	size_t size = sizeof(*page) + 2 * strlen(page->dir_key) + NAME_MAX;
	char key[2 * STORE_KEY_MAX];

	page->entries = from->entries;
	page->count = from->count;
	from->entries = NULL;
	from->count = 0;
	if (page->count) /* give back the room that the parser left for growth */
		page->entries = reallocarray(page->entries, page->count, sizeof(*page->entries))
					?: page->entries;
	for (size_t i = 0; i < page->count; i++) {
		snprintf(key, sizeof(key), "%s%s", page->dir_key, page->entries[i].name);
		page->states[i].number = key_number(key);
		page->has_subdirs |= is_subdir(&page->entries[i]);
		size += sizeof(*page->entries) + sizeof(*page->states) + MALLOC_OVERHEAD +
			strlen(page->entries[i].name) + pack_meta(page, i);
	}
	return size;
}

static int by_start(const struct listing_page *a, const struct listing_page *b)
{
	return strcmp(a->after, b->after);
}

struct listing_page *page_create(const char *dir_key, const char *after, struct store_page *from,
				 int64_t asked_at)
{
	struct listing_page *page = malloc(sizeof(*page));

	if (!page)
		return NULL;
	*page = (struct listing_page){ .refs = 1,
				       .asked_at = asked_at,
				       .dir_key = strdup(dir_key),
				       .after = strdup(after ?: ""),
				       .cursor = from->next ? strdup(from->next) : NULL,
				       .last = !from->next,
				       .states = calloc(from->count + 1, sizeof(*page->states)) };
	if (!page->dir_key || !page->after || !page->states || (from->next && !page->cursor)) {
		page_free(page);
		return NULL;
	}
	page->size = take_entries(page, from);
	return page;
}

void page_add_locked(struct listing_cache *listings, struct dir_listing *listing,
		     struct listing_page *page)
{
	struct listing_page *old;

	DL_SEARCH(listing->pages, old, page, by_start);
	listings->store_lists_meta |= page->has_meta;
	if ((!page->count && !page->last) || (old && old->asked_at > page->asked_at)) {
		page_put_locked(page);
		return;
	}
	if (old) {
		/* The replacement of a long-lived page is long-lived too. */
		page->short_lived &= old->short_lived;
		page_drop_locked(listings, listing, old);
	}
	page->listing = listing;
	DL_PREPEND(listing->pages, page);
	DL_APPEND2(listings->lru, page, lru_prev, lru_next);
	listings->size += page->size;
	page_charge_locked(listings, page, 0);
}

struct listing_page *page_find_first_locked(struct dir_listing *listing)
{
	struct listing_page *page = listing->pages;

	while (page && *page->after)
		page = page->next;
	return page;
}

/*
 * Whether @name surely sorts before the last entry of @page.
 *
 * Some stores sort the directory "a/" as if it were "a". If a page ends with that directory, a name
 * between the two spellings, such as "a.txt", may be on this page or the next. So this page must
 * not be taken to show that the name is absent.
 */
static bool is_before_end(const struct listing_page *page, const char *name)
{
	const char *end = page->entries[page->count - 1].name;
	size_t len = strlen(end);

	return len && end[len - 1] == '/' ? strncmp(name, end, len - 1) < 0 : strcmp(name, end) < 0;
}

struct entry_ref page_find_locked(struct listing_cache *listings, struct dir_listing *listing,
				  const char *name, bool *found)
{
	struct listing_page *page;

	*found = false;
	DL_FOREACH(listing->pages, page) {
		const struct store_entry *entry;

		if (strcmp(name, page->after) <= 0 ||
		    (!page->last && strcmp(name, page->entries[page->count - 1].name) > 0))
			continue;
		entry = store_page_find(&(struct store_page){ page->entries, page->count, NULL },
					name);
		if (!entry && !page->last && !is_before_end(page, name))
			continue;
		DL_DELETE2(listings->lru, page, lru_prev, lru_next);
		DL_APPEND2(listings->lru, page, lru_prev, lru_next);
		*found = entry;
		return (struct entry_ref){ page, entry ? entry - page->entries : 0 };
	}
	return (struct entry_ref){ 0 };
}
