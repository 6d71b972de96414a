/*
 * listing_page.h: the pages of the listing cache, and the prefetch state that is kept with them.
 *
 * This is the lowest part of prefetch/: it stores, finds and evicts pages, and sends no requests.
 */
#pragma once

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "cache/object_prefetch.h"

/*
 * However long the ttl, only a page younger than this is trusted to show that the name of a file
 * being created is free.
 */
#define LISTING_RECENT SEC

/* After a pause this long, a program's earlier accesses no longer predict its next ones. */
#define PATTERN_TIMEOUT SEC

/* Hadoop marks the directory "name" with an empty object called "name_$folder$". */
#define FOLDER_SUFFIX "_$folder$"

/*
 * This lock guards struct listing_cache, and every dir_listing and listing_page that belongs to it.
 */
LOCK_CLASS(listing_lock);

/* The order in which a directory's entries are being accessed. See access_pattern.h. */
struct access_pattern {
	int64_t updated_at;
	unsigned sequential_run; /* how many accesses in a row have followed the listing's order */
	unsigned rising_run;  /* how many in a row have had a higher inode number than the last */
	uint64_t last_number; /* the inode number of the entry accessed last */
	bool repeat_pass;     /* that entry had also been accessed in an earlier pass */
	int read_score;	      /* goes up when a file is read, and down with each access */
	uint64_t read_size;   /* roughly the largest of the files that were read recently */
};

/* How often and in what order a directory's names are looked up. See list_prefetch_plan.h. */
struct lookup_pattern {
	int64_t updated_at;
	int credit;	     /* each lookup adds to it, and each prefetched page is paid from it */
	char *last_name;     /* the last name for which the store had to be asked */
	unsigned rising_run; /* how many such names in a row have been in ascending order */
};

/* A directory's part in a walk of a tree. See walk_plan.h. */
struct walk_state {
	/* When it, or a directory below it in the same walk, was last read; 0 if it never was. */
	int64_t read_at;
	bool follows_parent; /* it was read as part of a walk of its parent */

	/* These are used only in the directory at the top of the walk. */
	uint8_t depth;	  /* the most levels that the walk has gone down */
	uint8_t steps;	  /* how many it has taken, counted only up to a small limit */
	uint8_t credit;	  /* each step adds to it, and each prefetched page is paid from it */
	int64_t interval; /* the average time between two steps; 0 before the first */
	unsigned files;	  /* how many it has listed, counted only up to a small limit */
	bool needs_meta;  /* it has looked a file up, or met an object of unknown type */
};

struct listing_cache {
	struct store *store;
	struct cache *cache;
	int64_t ttl;
	size_t size_max;
	bool with_meta; /* ask the store to list each object's metadata */

	_Atomic int64_t file_found_at; /* when a lookup last found a file; 0 if none has */
	_Atomic int64_t expired_at; /* no earlier page is within its ttl; see inode/expire_all.h */

	struct listing_lock lock;
	pthread_cond_t idle;	      /* signalled when @in_flight reaches 0 */
	pthread_cond_t list_answered; /* broadcast when a prefetch LIST ends */

	/* Under @lock. */
	struct listing_page *lru GUARDED_BY(listing_lock); /* the least recently used first */
	size_t size GUARDED_BY(listing_lock);		   /* of all pages, in bytes */
	unsigned in_flight GUARDED_BY(listing_lock);	   /* prefetch requests */
	struct prefetch_waiter *waiters GUARDED_BY(listing_lock);
	/* The most recent access pattern in any directory of the mount. */
	struct access_pattern mount_pattern GUARDED_BY(listing_lock);
	uint32_t accesses GUARDED_BY(listing_lock); /* to entries of all directories */
	/* The lookups that have found a name, in all directories together. */
	struct lookup_pattern mount_lookups GUARDED_BY(listing_lock);
	bool store_lists_meta GUARDED_BY(listing_lock); /* some page has come with metadata */
	struct walk_slot *walk_slots GUARDED_BY(listing_lock); /* see walk_prefetch.h */
};

/* What is cached of one directory. A zeroed one is empty. */
struct dir_listing {
	struct listing_page *pages GUARDED_BY(listing_lock); /* the newest first */
	uint32_t accesses GUARDED_BY(listing_lock); /* how many entries have been accessed */
	struct access_pattern pattern GUARDED_BY(listing_lock);
	struct lookup_pattern lookups GUARDED_BY(listing_lock);
	struct walk_state walk GUARDED_BY(listing_lock);
	struct list_request *list_in_flight GUARDED_BY(listing_lock); /* a prefetch, or NULL */
};

/* The outcome of a HEAD, or of a GET that took its place. */
struct head_result {
	int result; /* 0 or a negative errno */
	int64_t asked_at;
	struct store_object object;
	struct fields meta;
	bool listed; /* @meta comes from a listing, so it lacks some fields; see store.h */
	char version_id[STORE_VERSION_SIZE]; /* empty if the reply has none */
};

/* The prefetch requests that can be sent for one entry. They combine into a mask. */
enum prefetch_request {
	PREFETCH_HEAD = 1,
	PREFETCH_DATA = 2, /* a GET of the whole object, which brings its metadata too */
};

/* The prefetch state of one entry of a page. */
struct entry_state {
	uint64_t number; /* the inode number that its key hashes to */

	/*
	 * The metadata that was listed, or NULL. It is packed into one allocation, as names and
	 * values that each end in a NUL, and it ends with an empty name. It never changes.
	 */
	char *meta;

	/* What has been prefetched and not yet used. Either may be NULL. */
	struct head_result *head;
	struct version *data;

	uint8_t in_flight; /* a mask of enum prefetch_request */

	/* The data cache declined to prefetch the file. Do not ask again until it is opened. */
	bool declined;

	bool walked; /* it is a subdirectory, and a walk has listed it or begun to */

	/* About the last access to this entry. */
	uint8_t sequential_run;	     /* how many entries before it had been accessed in order */
	uint32_t access_index;	     /* the directory's count of accesses at the time */
	uint32_t mount_access_index; /* and the mount's count */
	int64_t accessed_at;	     /* 0 if it has never been accessed */
};

/* One reply to a LIST request. It covers the names from just past @after to its last entry. */
struct listing_page {
	/* These do not change while the page is cached. */
	int64_t asked_at;
	char *dir_key;
	char *after;   /* empty for the directory's first page */
	char *cursor;  /* the store's cursor for the next page; NULL if @last */
	bool last;     /* it covers all later names too */
	bool has_meta; /* of at least one entry */
	bool has_subdirs;
	bool from_index;  /* so the store may have been asked long before @asked_at */
	bool speculative; /* no program asked for this listing, as with a prefetch */
	/* Its only use is to show that names are free, so it can be dropped once it is stale. */
	bool short_lived;
	size_t count;
	struct store_entry *entries;
	struct entry_state *states; /* one for each entry; their contents are under the lock */

	/* Under the listing cache's lock. */
	struct dir_listing *listing GUARDED_BY(listing_lock); /* NULL unless the page is cached */
	unsigned refs GUARDED_BY(listing_lock); /* the cache's, and one per request or waiter */
	size_t size; /* in bytes. It is first set without the lock, by page_create(). */
	/* How many prefetch GETs of this page's entries have failed. */
	unsigned failed_gets GUARDED_BY(listing_lock);
	struct listing_page *prev, *next, *lru_prev, *lru_next;
};

/* One entry of a page. */
struct entry_ref {
	struct listing_page *page;
	size_t index;
};

static inline struct entry_state *state_at(struct entry_ref ref) REQUIRES(listing_lock)
{
	return &ref.page->states[ref.index];
}

static inline const struct store_entry *entry_at(struct entry_ref ref)
{
	return &ref.page->entries[ref.index];
}

static inline bool is_subdir(const struct store_entry *entry)
{
	return *entry->name && entry->name[strlen(entry->name) - 1] == '/';
}

/* Return: whether the entry was listed with its metadata. If so, that has been added to @out. */
bool entry_get_meta(struct entry_ref ref, struct fields *out);

/*
 * The inode number that @key gets, unless another inode has that number. This hash must stay the
 * same in every release.
 */
static inline uint64_t key_number(const char *key)
{
	return MAX(hash_text(key) >> 1, 2);
}

/*
 * Make a page of the directory @dir_key with one reference, taking ownership of the entries of
 * @from. The page starts after the name @after, which is NULL for the first page. Return: NULL if
 * memory is short.
 */
struct listing_page *page_create(const char *dir_key, const char *after, struct store_page *from,
				 int64_t asked_at);

/*
 * Cache @page. The cache takes ownership of the caller's reference. Of two pages with the same
 * start, the newer is kept. A page that is empty but not the last covers no names, and is not kept.
 */
void page_add_locked(struct listing_cache *listings, struct dir_listing *listing,
		     struct listing_page *page) REQUIRES(listing_lock);

/* Take @page out of the cache. It is freed when its last reference goes. */
void page_drop_locked(struct listing_cache *listings, struct dir_listing *listing,
		      struct listing_page *page) REQUIRES(listing_lock);
void page_put_locked(struct listing_page *page) REQUIRES(listing_lock);

/*
 * Find the newest page that covers @name, and set *@found to whether it has an entry of that name.
 * Return: that page, with the entry's index if there is one; or a NULL page if none covers @name.
 */
struct entry_ref page_find_locked(struct listing_cache *listings, struct dir_listing *listing,
				  const char *name, bool *found) REQUIRES(listing_lock);

/* Return: the cached page that starts at the beginning of the directory, or NULL. */
struct listing_page *page_find_first_locked(struct dir_listing *listing) REQUIRES(listing_lock);

/* Add @change bytes to the size of @page, and evict pages until the cache is within its budget. */
void page_charge_locked(struct listing_cache *listings, struct listing_page *page, ssize_t change)
	REQUIRES(listing_lock);

/* Count one prefetch request as finished. */
static inline void listing_cache_end_request_locked(struct listing_cache *listings)
	REQUIRES(listing_lock)
{
	if (--listings->in_flight == 0)
		pthread_cond_signal(&listings->idle);
}
