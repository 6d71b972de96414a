#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "listing_page.h"
#include "base/thread.h"

#define MALLOC_OVERHEAD 24

void listings_init(struct listings *all, struct store *store, struct cache *cache, int64_t ttl)
{
	*all = (struct listings){ .store = store, .cache = cache, .ttl = ttl };
	nosleep_mutex_init(&all->lock);
	pthread_cond_init(&all->quiet, NULL);
}

void listings_fini(struct listings *all)
{
	pthread_mutex_lock(&all->lock);
	while (all->under_way)
		pthread_cond_wait(&all->quiet, &all->lock);
	pthread_mutex_unlock(&all->lock);
	pthread_cond_destroy(&all->quiet);
	pthread_mutex_destroy(&all->lock);
}

void listings_end_request_locked(struct listings *all)
{
	if (--all->under_way == 0)
		pthread_cond_signal(&all->quiet);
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
		object_prefetch_discard(page->slots[i].pages);
		free(page->entries[i].name);
	}
	free(page->entries);
	free(page->slots);
	free(page->after);
	free(page->dir_key);
	free(page);
}

void page_drop_locked(struct listings *all, struct listing *listing, struct page *page)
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
		page_drop_locked(all, oldest->listing, oldest);
	}
}

void listing_clear(struct listings *all, struct listing *listing)
{
	LOCK_GUARD(&all->lock);
	struct page *page, *following;

	DL_FOREACH_SAFE(listing->pages, page, following)
		page_drop_locked(all, listing, page);
	scout_recall_locked(listing);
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

struct page *page_create(const char *dir_key, const char *after, struct store_page *from,
			 int64_t asked_at)
{
	struct page *page = from->count || !from->next ? malloc(sizeof(*page)) : NULL;

	if (!page)
		return NULL;
	*page = (struct page){ .refs = 1,
			       .asked_at = asked_at,
			       .dir_key = strdup(dir_key),
			       .after = strdup(after ?: ""),
			       .last = !from->next,
			       .slots = calloc(from->count + 1, sizeof(*page->slots)) };
	if (!page->dir_key || !page->after || !page->slots) {
		page_put_locked(page);
		return NULL;
	}
	page->size = take_entries(page, from);
	return page;
}

void page_add_locked(struct listings *all, struct listing *listing, struct page *page)
{
	struct page *old;

	DL_SEARCH(listing->pages, old, page, by_start);
	if (old && old->asked_at > page->asked_at) {
		page_put_locked(page);
		return;
	}
	if (old) {
		page->passing &= old->passing;
		page_drop_locked(all, listing, old);
	}
	page->listing = listing;
	DL_PREPEND(listing->pages, page);
	DL_APPEND2(all->lru, page, lru_prev, lru_next);
	all->size += page->size;
	page_charge_locked(all, page, 0);
}

void listing_add(struct listings *all, struct listing *listing, const char *dir_key,
		 const char *after, struct store_page *from, int64_t asked_at)
{
	struct page *page = page_create(dir_key, after, from, asked_at);
	LOCK_GUARD(&all->lock);

	if (page)
		page_add_locked(all, listing, page);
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

	scout_credit_locked(listing);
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
		out->scouted |= spot.page->scouted;
		out->asked_at = MIN(out->asked_at, spot.page->asked_at);
		if (found && !*suffixes[i]) {
			out->kind = NEWS_FILE;
			out->object = spot.page->entries[spot.index].object;
		} else if (empty) {
			out->kind = NEWS_DIR;
		}
	}
	/* A long ttl must not hide a new name for the sake of a page that nobody asked for. */
	return out->kind || !out->scouted || clock_now() - out->asked_at < LISTING_RECENT;
}

bool is_folder_marker(const struct store_entry *entry)
{
	size_t len = strlen(entry->name), suffix_len = strlen(FOLDER_SUFFIX);

	return !entry->object.size && len > suffix_len &&
	       strcmp(entry->name + len - suffix_len, FOLDER_SUFFIX) == 0;
}
