#include "fake_listing.h"

#include <stdio.h>

struct listing_cache listings;
struct dir_listing dir, other_dir;
int64_t now;

int set_up_listings(void **state)
{
	listing_cache_init(&listings, NULL, NULL, SEC, 32 * MIB, true);
	dir = other_dir = (struct dir_listing){ 0 };
	now = 1000 * SEC;
	return 0;
}

int free_listings(void **state)
{
	listing_clear(&listings, &dir);
	listing_clear(&listings, &other_dir);
	assert_int_equal(listing_cache_size(&listings), 0);
	listing_cache_fini(&listings);
	return 0;
}

const char *entry_name(unsigned number)
{
	static char name[16];

	snprintf(name, sizeof(name), "%04u", number);
	return name;
}

struct listing_page *add_page(struct dir_listing *listing, unsigned first, unsigned count,
			      bool last)
{
	struct store_page page = { calloc(count, sizeof(*page.entries)), count,
				   last ? NULL : "more" };
	struct listing_page *cached;

	for (unsigned i = 0; i < count; i++)
		page.entries[i] =
			(struct store_entry){ .name = strdup(entry_name(first + i)),
					      .object = { .size = FILE_SIZE, .etag = "etag" } };
	cached = page_create("d/", first ? entry_name(first - 1) : NULL, &page, now);
	listing_add(&listings, listing, cached);
	listing_put_page(&listings, cached);
	return find_entry(listing, first).page;
}

struct entry_ref find_entry(struct dir_listing *listing, unsigned number)
{
	struct entry_ref ref;
	bool found;

	LOCK(&listings.lock);
	ref = page_find_locked(&listings, listing, entry_name(number), &found);
	UNLOCK(&listings.lock);
	assert_true(found);
	return ref;
}

unsigned number_of(struct entry_ref ref)
{
	return strtoul(entry_at(ref)->name, NULL, 10);
}
