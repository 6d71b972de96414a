#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "page.h"

#define MALLOC_OVERHEAD 24

void listings_init(struct listings *all, struct store *store)
{
	*all = (struct listings){ .store = store };
	pthread_mutex_init(&all->lock, NULL);
	pthread_cond_init(&all->head_done, NULL);
}

void listings_fini(struct listings *all)
{
	pthread_mutex_lock(&all->lock);
	while (all->heads)
		pthread_cond_wait(&all->head_done, &all->lock);
	pthread_mutex_unlock(&all->lock);
	pthread_cond_destroy(&all->head_done);
	pthread_mutex_destroy(&all->lock);
}

size_t listings_size(struct listings *all)
{
	LOCK_GUARD(&all->lock);

	return all->size;
}

void page_put_locked(struct page *page)
{
	if (--page->refs)
		return;
	for (size_t i = 0; i < page->count; i++) {
		if (page->slots[i].head)
			fields_free(&page->slots[i].head->meta);
		free(page->slots[i].head);
		free(page->entries[i].name);
	}
	free(page->entries);
	free(page->slots);
	free(page->after);
	free(page->dir_key);
	free(page);
}

static void drop_locked(struct listings *all, struct listing *listing, struct page *page)
{
	DL_DELETE(listing->pages, page);
	DL_DELETE2(all->lru, page, lru_prev, lru_next);
	all->size -= page->size;
	page->listing = NULL;
	page_put_locked(page);
}

void page_charge_locked(struct listings *all, struct page *page, ssize_t change)
{
	struct page *oldest, *following;

	if (!page->listing)
		return;
	page->size += change;
	all->size += change;
	DL_FOREACH_SAFE2(all->lru, oldest, following, lru_next)
	{
		if (all->size <= LISTINGS_SIZE_MAX)
			break;
		drop_locked(all, oldest->listing, oldest);
	}
}

void listing_clear(struct listings *all, struct listing *listing)
{
	LOCK_GUARD(&all->lock);
	struct page *page, *following;

	DL_FOREACH_SAFE(listing->pages, page, following)
		drop_locked(all, listing, page);
}

/* Return: the bytes that it takes. */
static size_t take_entries(struct page *page, struct store_page *from)
{
	size_t size = sizeof(*page) + 2 * strlen(page->dir_key) + NAME_MAX;
	char key[2 * STORE_KEY_MAX];

	page->entries = from->entries;
	page->count = from->count;
	from->entries = NULL;
	from->count = 0;
	if (page->count) /* the parser leaves room to grow */
		page->entries = reallocarray(page->entries, page->count, sizeof(*page->entries))
					?: page->entries;
	for (size_t i = 0; i < page->count; i++) {
		snprintf(key, sizeof(key), "%s%s", page->dir_key, page->entries[i].name);
		page->slots[i].number = key_number(key);
		size += sizeof(*page->entries) + sizeof(*page->slots) + MALLOC_OVERHEAD +
			strlen(page->entries[i].name);
	}
	return size;
}

static int by_start(const struct page *a, const struct page *b)
{
	return strcmp(a->after, b->after);
}

void listing_add(struct listings *all, struct listing *listing, const char *dir_key,
		 const char *after, struct store_page *page, int64_t asked_at)
{
	struct page *new = page->count || !page->next ? malloc(sizeof(*new)) : NULL, *old;
	size_t size;

	if (!new)
		return;
	*new = (struct page){ .listing = listing,
			      .refs = 1,
			      .asked_at = asked_at,
			      .dir_key = strdup(dir_key),
			      .after = strdup(after ?: ""),
			      .last = !page->next,
			      .slots = calloc(page->count + 1, sizeof(*new->slots)) };
	if (!new->dir_key || !new->after || !new->slots) {
		page_put_locked(new);
		return;
	}
	size = take_entries(new, page);

	LOCK_GUARD(&all->lock);
	DL_SEARCH(listing->pages, old, new, by_start);
	if (old)
		drop_locked(all, listing, old);
	DL_PREPEND(listing->pages, new);
	DL_APPEND2(all->lru, new, lru_prev, lru_next);
	page_charge_locked(all, new, size);
}

/*
 * Some stores sort a directory as if it had no slash. If a page ends with one, a name that falls
 * between the two spellings may be on either side of the cut, so neither page shows it absent.
 */
static bool spans(const struct page *page, const char *name)
{
	const char *end = page->entries[page->count - 1].name;
	size_t len = strlen(end);

	return len && end[len - 1] == '/' ? strncmp(name, end, len - 1) < 0 : strcmp(name, end) < 0;
}

struct spot page_find_locked(struct listings *all, struct listing *listing, const char *name,
			     bool *found)
{
	struct page *page;

	*found = false;
	DL_FOREACH(listing->pages, page) {
		const struct store_entry *entry;

		if (strcmp(name, page->after) <= 0)
			continue;
		entry = store_page_find(&(struct store_page){ page->entries, page->count, NULL },
					name);
		if (!entry && !page->last && !spans(page, name))
			continue;
		DL_DELETE2(all->lru, page, lru_prev, lru_next);
		DL_APPEND2(all->lru, page, lru_prev, lru_next);
		*found = entry;
		return (struct spot){ page, entry ? entry - page->entries : 0 };
	}
	return (struct spot){ 0 };
}

bool listing_find(struct listings *all, struct listing *listing, const char *name,
		  struct listed *out)
{
	static const char *const suffixes[] = { "/", FOLDER_SUFFIX, "" }; /* by precedence */
	LOCK_GUARD(&all->lock);

	*out = (struct listed){ .kind = NEWS_ABSENT, .asked_at = INT64_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char entry[NAME_MAX + sizeof(FOLDER_SUFFIX)];
		struct spot spot;
		bool found, empty;

		snprintf(entry, sizeof(entry), "%s%s", name, suffixes[i]);
		spot = page_find_locked(all, listing, entry, &found);
		empty = found && !spot.page->entries[spot.index].object.size;
		if (out->kind) {
			out->has_bare_key = empty && !*suffixes[i];
			continue;
		}
		if (!spot.page)
			return false;
		out->asked_at = MIN(out->asked_at, spot.page->asked_at);
		if (found && !*suffixes[i]) {
			out->kind = NEWS_FILE;
			out->object = spot.page->entries[spot.index].object;
		} else if (empty) {
			out->kind = NEWS_DIR;
		}
	}
	return true;
}

bool is_folder_marker(const struct store_entry *entry)
{
	size_t len = strlen(entry->name), suffix_len = strlen(FOLDER_SUFFIX);

	return !entry->object.size && len > suffix_len &&
	       strcmp(entry->name + len - suffix_len, FOLDER_SUFFIX) == 0;
}
