/*
 * listing.h: the pages that listings have brought, kept to answer lookups and to ask ahead.
 *
 * All directories share one budget, and the page that was least recently used goes first.
 *
 * Threading: any thread. The lock comes before the cache's.
 * Blocking:  only the two that take, and listings_fini(), wait.
 */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "base/hash.h"
#include "cache/object_prefetch.h"

#define LISTINGS_SIZE_MAX (32 * MIB)
#define LISTING_RECENT SEC /* no older a page can spare a new file its lookup, whatever the ttl */
#define FOLDER_SUFFIX                                                                              \
	"_$folder$" /* of an empty object that marks a directory, in Hadoop's style                \
		     */

struct page;

/* How a directory's entries are being wanted. */
struct walk {
	int64_t at;
	uint64_t number;      /* of the last */
	unsigned rising, run; /* how many came by rising number, and as they were listed */
	bool repeating;	      /* it had been wanted before */
	int appetite;
	uint64_t read_size; /* about the largest of the files that were last read */
};

/* How its names are being looked up. */
struct scouting {
	int64_t at;
	int credit;
	char *last_name; /* that went to the store */
	unsigned rising;
	struct scout *scout; /* under way */
};

struct listings {
	struct store *store;
	struct cache *cache;
	int64_t ttl;
	pthread_mutex_t lock;
	pthread_cond_t quiet; /* nothing is under way any more */
	struct waiter *waiters;
	struct page *lru;
	size_t size;
	unsigned under_way; /* requests */
	struct walk latest; /* in any directory */
};

/* One directory's. Zeroed, it is empty. */
struct listing {
	struct page *pages; /* the newest first */
	uint32_t wants;	    /* of entries, so far */
	struct walk walk;
	struct scouting scouting;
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

void listings_init(struct listings *all, struct store *store, struct cache *cache, int64_t ttl);
void listings_fini(struct listings *all); /* every listing must be empty */
size_t listings_size(struct listings *all);

/*
 * Take over the entries of @from, a page of the directory @dir_key that follows the name @after,
 * which is NULL for the first. Without memory they are simply not kept.
 */
void listing_add(struct listings *all, struct listing *listing, const char *dir_key,
		 const char *after, struct store_page *from, int64_t asked_at);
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
	bool scouted;		    /* by a page that no program asked for */
};

/* Return: whether the pages tell what @name is. */
bool listing_find(struct listings *all, struct listing *listing, const char *name,
		  struct listed *out);

enum scout_for {
	SCOUT_FOR_NOTHING,
	SCOUT_FOR_STORED_NAMES,
	SCOUT_FOR_FREE_NAMES,
};

/* The store has had to be asked about @name. If that keeps happening, list the names around it. */
void listing_scout(struct listings *all, struct listing *listing, const char *dir_key,
		   const char *name, enum scout_for what);

/* The same without a request, for a directory that was not there at @asked_at. */
void listing_add_empty(struct listings *all, struct listing *listing, const char *dir_key,
		       int64_t asked_at);

enum wanted_as {
	WANTED_DIR,
	WANTED_FILE,
	WANTED_UNREAD_FILE /* no cache can have its bytes, but perhaps the disk's */
};

/*
 * The metadata of an entry is wanted. If that seems part of a walk, ask for those that will likely
 * follow. Return: whether this one has been asked for, with 0 or -ENOENT in *@out.
 */
bool listing_take_head(struct listings *all, struct listing *listing, const char *name,
		       enum wanted_as as, struct head *out);

/*
 * The same for a file that is opened to be read. *@pages is what has been prefetched, or NULL.
 * Return: whether there is a *@head that came with them.
 */
bool listing_take_pages(struct listings *all, struct listing *listing, const char *name,
			struct version **pages, struct head *head);

/* A small file in it has been read, and had to be fetched for that. */
void listing_note_read(struct listings *all, struct listing *listing, uint64_t size);

bool is_folder_marker(const struct store_entry *entry); /* one with FOLDER_SUFFIX */

/* Move the reply to @req, which was sent at @asked_at, to @out. */
void head_from_reply(struct store_req *req, int64_t asked_at, struct head *out);
