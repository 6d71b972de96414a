/*
 * Looking up a name. The sources are tried in this order, cheapest first: an inode that is within
 * its ttl, a cached listing, a prefetched reply, and new requests to the store.
 */
#include "ns/inode/missing_names.h"
#include "ns/inode/stat.h"
#include "query.h"

/* A lookup is repeated if this mount changes the name while the request is in flight. */
enum {
	LOOKUP_ATTEMPTS = 4
};

/*
 * Get a result from a listing or the store. With @want_meta, the result for a file must include its
 * metadata.
 */
static int resolve(const struct path_pin *dir, const char *name, bool want_meta,
		   struct lookup_result *out)
{
	struct ns *ns = dir->ns;
	struct listed_name listed;
	struct ns_key key;
	bool current, is_dir;

	if (key_join(ns, &dir->key, name, "", &key) ||
	    !listing_find(&ns->listings, &dir->inode->listing, name, &listed))
		return query_name(dir, name, out);
	/*
	 * A prefetched listing may miss another client's new file. So trust it to show that a name
	 * is absent only while a program is creating many files here.
	 */
	if (listed.speculative && !listed.kind && !dir_is_in_create_run(dir))
		return query_name(dir, name, out);
	current = answer_is_current(ns, dir->inode, name, listed.asked_at);
	is_dir = listed.kind == NAME_DIR;
	/* A file cannot be read without its ETag, which some listings leave out. */
	if (listed.kind == NAME_FILE)
		want_meta |= type_needs_metadata(ns, listed.object.size) || !*listed.object.etag;
	if (current && (listed.kind != NAME_FILE || !want_meta)) {
		*out = (struct lookup_result){ .kind = listed.kind,
					       .asked_at = listed.asked_at,
					       .object = listed.object,
					       .has_bare_key = listed.has_bare_key,
					       .speculative = listed.speculative };
		return 0;
	}
	/*
	 * If a HEAD finds the listed key gone, fall through to a full query. The name may still
	 * exist under another key, such as "name/" instead of "name".
	 */
	if (listed.kind && query_prefetched_head(ns, dir->inode, name, is_dir, out) && out->kind)
		return 0;
	if (current) {
		int ret = query_head(ns, key.text, false, true, out);

		if (ret || out->kind)
			return ret;
	}
	return query_name(dir, name, out);
}

/*
 * Return: whether the name has an inode that can be trusted. If not, *@want_meta says whether the
 * lookup of a file must fetch its metadata too.
 */
static bool lookup_cached(struct ns *ns, struct inode *dir, const char *name, bool *want_meta,
			  struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir, name);
	struct file_state state = inode ? inode_state(inode) : (struct file_state){ 0 };

	*want_meta = ns->config.attrs && (ns->config.enforced || state.has_meta);
	if (!inode)
		return false;
	if (state.broken && !inode->frozen) {
		inode_detach_locked(ns, inode);
		return false;
	}
	if (!inode_ttl_left_locked(ns, inode, inode->validated_at) && !state.unsaved &&
	    !inode->frozen)
		return false;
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

	if (result->kind == NAME_FILE) /* see dir_is_in_create_run() */
		dir->create_run = (struct create_run){ 0 };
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

static int lookup_uncached(struct ns *ns, struct inode *dir, const char *name, bool want_meta,
			   struct ns_entry *out)
{
	PIN_PATH(pin, ns, dir);
	int ret = -EAGAIN;

	for (int attempt = 0; attempt < LOOKUP_ATTEMPTS && ret == -EAGAIN; attempt++) {
		int64_t began = clock_now();
		struct lookup_result result = { 0 };

		ret = resolve(&pin, name, want_meta, &result)
			      ?: apply_and_describe(ns, dir, name, &result, began, out);
		fields_free(&result.meta);
	}
	/* On ESTALE the kernel asks again, with the directory locked against changes. */
	return ret == -EAGAIN ? -ESTALE : ret;
}

int ns_lookup(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	bool want_meta;
	int ret = lookup_cached(ns, dir, name, &want_meta, out) ? 0
		  : missing_names_has(ns, dir, name)
			  ? -ENOENT
			  : lookup_uncached(ns, dir, name, want_meta, out);

	/* The kernel checks permissions against these attributes, so a guess will not do. */
	if (!ret && out->guessed && ns->config.enforced) {
		struct inode *inode = out->inode;

		ret = ns_getattr(ns, inode, out);
		if (ret)
			ns_forget(ns, inode, 1);
	}
	return ret;
}
