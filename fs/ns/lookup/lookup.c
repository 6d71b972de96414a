/*
 * Looking up a name. The sources are tried in this order, cheapest first: an inode that is within
 * its ttl, a cached listing, a prefetched reply, one request that confirms what the name was last
 * seen to be, and the requests that find out what it is.
 *
 * A directory that has expired is confirmed like any other name, even though a lookup of its child
 * usually follows and would confirm it too. The kernel does not say whether one will follow, and it
 * answers mkdir, readlink and an open with O_PATH from the lookup alone.
 */
#include <string.h>
#include <unistd.h>

#include "absence.h"
#include "free_names.h"
#include "ns/inode/evict.h"
#include "ns/inode/missing_names.h"
#include "ns/inode/stat.h"
#include "ns/prefetch/list_prefetch.h"
#include "query.h"

#define EVICTION_PAUSE_US 100

/*
 * A lookup is repeated if this mount changes the name while the request is in flight, or learns
 * that another client has. On a busy name that can happen many times in a row.
 */
enum {
	LOOKUP_ATTEMPTS = 16
};

struct name_lookup {
	const struct path_pin *dir;
	const char *name;
	struct lookup_caller *caller; /* NULL if only a file that is listed is of interest */
	int64_t began;
	bool want_meta;			 /* the result for a file must include its metadata */
	char open_etag[STORE_ETAG_SIZE]; /* of the name's inode, if that is open; or empty */

	/* What the name was last seen to be, by its inode or by a cached page. */
	struct listed_name seen;
	bool distrusted; /* by lookup_distrust() or a refresh, so it may be anything */

	struct listed_name listed; /* what the cached pages say; zeroed if they have no answer */
	bool current;		   /* @listed can be trusted */
};

static void consult_pages(struct name_lookup *lookup)
{
	struct inode *dir = lookup->dir->inode;
	struct listed_name *listed = &lookup->listed;
	struct ns *ns = lookup->dir->ns;

	if (!listing_find(&ns->listings, &dir->listing, lookup->name, listed)) {
		*listed = (struct listed_name){ 0 };
		lookup->current = false;
		return;
	}
	lookup->current = listed->asked_at >= lookup->began ||
			  answer_is_current(ns, dir, lookup->name, listed->asked_at);
	if (lookup->current || listed->asked_at > lookup->seen.asked_at)
		lookup->seen = *listed;
}

static bool fits_inode(const struct name_lookup *lookup, const struct lookup_result *result)
{
	struct ns *ns = lookup->dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, lookup->dir->inode, lookup->name);

	return !inode || result_meta_fits_locked(inode, result);
}

/* Whether the file is open and was listed in another version, which takes a HEAD to follow. */
static bool might_follow(const struct name_lookup *lookup)
{
	return *lookup->open_etag && strcmp(lookup->open_etag, lookup->listed.object.etag) != 0;
}

/*
 * Return: whether the file was listed with metadata that will do. A lookup that comes alone does
 * not use that. It costs only one request to get the newest version, whereas a read of the listed
 * version fails if the object has been replaced since.
 */
static bool answer_from_listed_meta(const struct name_lookup *lookup, struct lookup_result *out)
{
	struct ns *ns = lookup->dir->ns;
	struct head_result head;

	if (!list_prefetch_is_busy(&ns->listings) ||
	    !listing_head_file(&ns->listings, &lookup->dir->inode->listing, lookup->name, &head))
		return false;
	result_from_head(ns, &head, false, out);
	if (head.asked_at >= lookup->listed.asked_at && fits_inode(lookup, out))
		return true;
	fields_free(&out->meta);
	return false;
}

/* Return: whether the cached pages give all that is needed. */
static bool answer_from_pages(const struct name_lookup *lookup, struct lookup_result *out)
{
	const struct listed_name *listed = &lookup->listed;

	if (!lookup->current)
		return false;
	/* A page from before this lookup may lack another client's new file. */
	if (!listed->kind && (listed->asked_at < lookup->began || listed->from_index) &&
	    !absence_is_listed(lookup->dir, lookup->name, listed, lookup->caller))
		return false;
	if (listed->kind == NAME_FILE) {
		if (might_follow(lookup))
			return false;
		if (answer_from_listed_meta(lookup, out))
			return true;
		/* A file cannot be read without its ETag, which some listings leave out. */
		if (lookup->want_meta || !*listed->object.etag ||
		    type_needs_metadata(lookup->dir->ns, listed->object.size))
			return false;
	}
	*out = (struct lookup_result){ .kind = listed->kind,
				       .asked_at = listed->asked_at,
				       .object = listed->object,
				       .has_bare_key = listed->has_bare_key,
				       .speculative = listed->speculative,
				       .cached = listed->from_index };
	return true;
}

/*
 * Check by one request that the name is still what it was last seen to be. If that is not so, @out
 * has NAME_ABSENT, but the name may exist under another key, such as "name/" instead of "name".
 *
 * The HEAD of a file does not notice a new directory that hides it. An empty object may be some
 * tool's placeholder for just such a directory, so it is not confirmed in this way.
 */
static int confirm_seen(const struct name_lookup *lookup, const char *key,
			struct lookup_result *out)
{
	const struct listed_name *seen = &lookup->seen;
	struct ns *ns = lookup->dir->ns;

	if (seen->kind && seen->kind == lookup->listed.kind && !seen->has_bare_key &&
	    query_prefetched_head(ns, lookup->dir->inode, lookup->name, seen->kind == NAME_DIR,
				  out) &&
	    out->kind)
		return 0;
	*out = (struct lookup_result){ .kind = NAME_ABSENT };
	if (lookup->distrusted && !lookup->current)
		return 0;
	if (seen->kind == NAME_DIR)
		return query_known_dir(lookup->dir, lookup->name, seen->has_bare_key, out);
	if (seen->kind == NAME_FILE && (lookup->current || seen->object.size))
		return query_head(ns, key, false, true, out);
	return 0;
}

/* Return: whether a page has been fetched in place of asking about the one name. */
static bool fetch_page(const struct name_lookup *lookup)
{
	const struct path_pin *dir = lookup->dir;
	struct listing_cache *listings = &dir->ns->listings;

	if (!dir_is_in_create_run(dir))
		return list_prefetch_for_lookup(listings, &dir->inode->listing, dir->key.text,
						lookup->name, lookup->seen.kind);
	return commits_in_background(dir->ns) && !lookup->seen.kind &&
	       free_names_list(dir, lookup->name);
}

/* Get a result from a listing or the store. */
static int resolve(struct name_lookup *lookup, struct lookup_result *out)
{
	const struct path_pin *dir = lookup->dir;
	struct ns_key key;
	int ret;

	if (key_join(dir->ns, &dir->key, lookup->name, "", &key))
		return query_name(dir, lookup->name, out);
	consult_pages(lookup);
	if (!lookup->current && fetch_page(lookup))
		consult_pages(lookup);
	if (answer_from_pages(lookup, out))
		return 0;
	ret = confirm_seen(lookup, key.text, out);
	return ret || out->kind ? ret : query_name(dir, lookup->name, out);
}

/*
 * Return: whether the name has an inode that can be trusted. If not, @lookup gets what the inode
 * tells about the name.
 */
static bool lookup_cached(struct ns *ns, struct inode *dir, struct name_lookup *lookup,
			  struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir, lookup->name);
	struct file_state state;

	lookup->want_meta = ns->config.attrs && ns->config.enforced;
	if (!inode)
		return false;
	state = inode_state(inode);
	lookup->want_meta |= ns->config.attrs && inode->file && (state.has_meta || inode->meta_at);
	if (inode->opens || type_is_special(inode->type)) /* the kernel opens those by itself */
		stpcpy(lookup->open_etag, state.etag);
	if (inode_is_beyond_use_locked(inode, &state) && !inode->frozen) {
		inode_detach_locked(ns, inode);
		return false;
	}
	if ((state.broken || !inode_ttl_left_locked(ns, inode, inode->validated_at)) &&
	    !state.unsaved && !inode->frozen) {
		lookup->distrusted = state.broken || inode->validated_at <= inode->forgotten_at;
		lookup->seen = (struct listed_name){ .kind = inode->file ? NAME_FILE : NAME_DIR,
						     .asked_at = inode->validated_at,
						     .object.size = state.size,
						     .has_bare_key = inode->has_bare_key };
		return false;
	}
	inode_use_locked(ns, inode);
	stat_describe_locked(ns, inode, out);
	return true;
}

static int apply_and_describe(struct ns *ns, struct inode *dir, const char *name,
			      struct lookup_result *result, int64_t began, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode;
	int ret = result_apply_locked(ns, dir, name, result, &inode);

	if (!ret)
		list_prefetch_note_found(&ns->listings);
	if (result->kind == NAME_FILE) {
		dir->create_run = (struct create_run){ 0 }; /* see dir_is_in_create_run() */
		ns->listings.file_found_at = clock_now();
	}
	if (ret == -ENOENT && result->asked_at >= began && !result->cached)
		dir->last_miss = lookup_miss_of(name, result->asked_at, clock_now());
	if (ret == -ENOENT)
		missing_names_add_locked(ns, dir, name, result->asked_at,
					 MIN(ttl_left(ns, result->asked_at),
					     result->speculative ? LISTING_RECENT : FOREVER));
	if (!ret)
		stat_describe_locked(ns, inode, out);
	return ret;
}

static int lookup_uncached(struct ns *ns, struct inode *dir, const struct name_lookup *start,
			   struct ns_entry *out)
{
	PIN_PATH(pin, ns, dir);
	int ret = -EAGAIN;

	if (evict_is_behind(ns))
		usleep(EVICTION_PAUSE_US);
	for (int attempt = 0; attempt < LOOKUP_ATTEMPTS && ret == -EAGAIN; attempt++) {
		struct name_lookup lookup = *start;
		struct lookup_result result = { 0 };

		lookup.dir = &pin;
		lookup.began = clock_now();
		ret = resolve(&lookup, &result)
			      ?: apply_and_describe(ns, dir, lookup.name, &result, lookup.began,
						    out);
		fields_free(&result.meta);
	}
	/* On ESTALE the kernel asks again, with the directory locked against changes. */
	return ret == -EAGAIN ? -ESTALE : ret;
}

int ns_lookup(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
	      struct ns_entry *out)
{
	struct lookup_caller caller = { .thread = thread };
	struct name_lookup lookup = { .name = name, .caller = &caller };
	int ret = 0;

	if (!lookup_cached(ns, dir, &lookup, out))
		ret = absence_is_remembered(ns, dir, name, &caller)
			      ? -ENOENT
			      : lookup_uncached(ns, dir, &lookup, out);
	if (ret == -ENOENT)
		absence_note_reported(ns, dir, name, thread);
	if (!ret && out->has_grown)
		ns_show_growth(ns, out->inode);
	/* The kernel checks permissions against these attributes, so a guess will not do. */
	if (!ret && out->guessed && ns->config.enforced) {
		struct inode *inode = out->inode;

		ret = ns_getattr(ns, inode, out);
		if (ret)
			ns_forget(ns, inode, 1);
	}
	return ret;
}

static bool lookup_in_pages(struct ns *ns, struct inode *dir, const struct name_lookup *start,
			    struct ns_entry *out)
{
	PIN_PATH(pin, ns, dir);
	struct name_lookup lookup = *start;
	struct lookup_result result = { 0 };
	bool found;

	if (evict_is_behind(ns))
		return false;
	lookup.dir = &pin;
	lookup.began = clock_now();
	lookup.want_meta = ns->config.attrs;
	consult_pages(&lookup);
	found = lookup.listed.kind == NAME_FILE && answer_from_pages(&lookup, &result) &&
		!apply_and_describe(ns, dir, lookup.name, &result, lookup.began, out);
	fields_free(&result.meta);
	return found;
}

bool ns_lookup_listed(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	struct name_lookup lookup = { .name = name };

	if (!lookup_cached(ns, dir, &lookup, out) && !lookup_in_pages(ns, dir, &lookup, out))
		return false;
	if (out->name_ttl && out->attr_ttl && !out->has_grown)
		return true;
	ns_forget(ns, out->inode, 1);
	return false;
}
