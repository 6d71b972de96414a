/*
 * fake_listing.h: a listing cache with made-up pages and a fake clock, for the prefetcher's tests.
 *
 * Entry number N is called "NNNN". Each test gets an empty cache, with a ttl of one second.
 */
#pragma once

#include "unit.h"

#include "ns/prefetch/listing_cache.h"

#define LISTING_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_listings, free_listings)

#define FILE_SIZE (8 * KIB) /* too large to be a symbolic link */

extern struct listing_cache listings;
extern struct dir_listing dir, other_dir;
extern int64_t now;

int set_up_listings(void **state);
int free_listings(void **state);

/* Return: the name of entry @number, valid until the next call. */
const char *entry_name(unsigned number);

/*
 * Cache a page of @count files from number @first on, as if it had been asked for just now. The
 * files have FILE_SIZE bytes, which a test may change through the page that is returned.
 */
struct listing_page *add_page(struct dir_listing *listing, unsigned first, unsigned count,
			      bool last);

struct entry_ref find_entry(struct dir_listing *listing, unsigned number);
unsigned number_of(struct entry_ref ref);
