/*
 * listing.h: the pages that listings have brought, kept to answer lookups and to guide HEADs.
 *
 * All directories share one budget, and the page that was least recently used goes first.
 *
 * Threading: any thread. The lock is a leaf.
 * Blocking:  only listing_take_head() and listings_fini() wait.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "transport/store.h"

#define LISTINGS_SIZE_MAX (32 * MIB)
#define FOLDER_SUFFIX                                                                              \
	"_$folder$" /* of an empty object that marks a directory, in Hadoop's style                \
		     */

struct page;

struct listings {
	struct store *store;
	pthread_mutex_t lock;
	pthread_cond_t head_done;
	struct page *lru;
	size_t size;
	unsigned heads; /* under way */
};

/* One directory's. Zeroed, it is empty. */
struct listing {
	struct page *pages; /* the newest first */

	/* The entries whose attributes were last wanted. */
	int64_t wanted_at;
	uint64_t wanted_number;
	unsigned rising; /* how many came by rising number */
};

/* What a HEAD found. */
struct head {
	int result;
	int64_t asked_at;
	struct store_object object;
	struct fields meta;
};

/* The inode number that @key has unless that is taken. It must stay the same in every release. */
static inline uint64_t key_number(const char *key)
{
	return MAX(hash_text(key) >> 1, 2);
}

void listings_init(struct listings *all, struct store *store);
void listings_fini(struct listings *all); /* every listing must be empty */
size_t listings_size(struct listings *all);

/*
 * Take over the entries of @page, a page of the directory @dir_key that follows the name @after,
 * which is NULL for the first. Without memory they are simply not kept.
 */
void listing_add(struct listings *all, struct listing *listing, const char *dir_key,
		 const char *after, struct store_page *page, int64_t asked_at);
void listing_clear(struct listings *all, struct listing *listing);

enum news_kind {
	NEWS_ABSENT,
	NEWS_FILE,
	NEWS_DIR
};

struct listed {
	enum news_kind kind;
	int64_t asked_at;
	struct store_object object; /* of a file */
	bool has_bare_key;	    /* an empty object has the directory's name */
};

/* Return: whether the pages tell what @name is. */
bool listing_find(struct listings *all, struct listing *listing, const char *name,
		  struct listed *out);

/*
 * The metadata of an entry is wanted. If that seems part of a walk, send HEADs for those that will
 * likely follow: for large files only if this is one. Return: whether one had been sent for this
 * entry, and has ended, in *@out, with 0 or -ENOENT.
 */
bool listing_take_head(struct listings *all, struct listing *listing, const char *name, bool is_dir,
		       struct head *out);

bool is_folder_marker(const struct store_entry *entry); /* one with FOLDER_SUFFIX */

/* Move the reply to @req, which was sent at @asked_at, to @out. */
void head_from_reply(struct store_req *req, int64_t asked_at, struct head *out);
