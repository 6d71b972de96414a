#include "stat_prefetch_plan.h"

enum {
	/*
	 * If a prefetched HEAD reply has expired, the HEAD is sent again only if the entry is among
	 * the next RENEWAL_DEPTH. For an entry further ahead, the new reply might also expire
	 * before it is used.
	 */
	RENEWAL_DEPTH = 8,

	/*
	 * A prefetch GET sends If-Match with the ETag from the listing page. After this many GETs
	 * for one page have failed, the objects have probably all been replaced, and further GETs
	 * would fail too.
	 */
	FAILED_GETS_MAX = 4,
};

static bool lacks_data_locked(struct entry_ref ref) REQUIRES(listing_lock)
{
	const struct entry_state *state = state_at(ref);
	bool has_failed = state->head && state->head->result;

	return pattern_is_like_those_read_locked(ref) && !state->data && !state->declined &&
	       !has_failed && ref.page->failed_gets < FAILED_GETS_MAX;
}

/*
 * An entry that was listed with its metadata normally needs no HEAD. But if the accessed entry has
 * needed one despite its metadata, so may the others.
 */
static bool needs_head_locked(const struct entry_access *access, struct entry_ref ref,
			      size_t distance, int64_t ttl) REQUIRES(listing_lock)
{
	const struct head_result *head = state_at(ref)->head;

	if (state_at(ref)->meta && !state_at(access->entry)->meta)
		return false;
	return !head || (distance < RENEWAL_DEPTH && access->now - head->asked_at >= ttl);
}

/* Return: whether a request has been added to @plan. */
static bool add_locked(struct prefetch_plan *plan, struct entry_ref ref, unsigned requests)
	REQUIRES(listing_lock)
{
	if (!requests || state_at(ref)->in_flight)
		return false;
	plan->items[plan->count++] = (struct planned_request){ ref, requests };
	return true;
}

static void plan_window_locked(const struct entry_access *access, unsigned allowed, int64_t ttl,
			       uint64_t bytes_left, struct prefetch_plan *plan)
	REQUIRES(listing_lock)
{
	struct prefetch_window window;

	pattern_predict_locked(access->entry, &window);
	for (size_t i = 0; i < window.count && window.requests_max; i++) {
		struct entry_ref ref = window.entries[i];
		uint64_t size = pattern_will_read_locked(ref) ? entry_at(ref)->object.size : 0;
		unsigned needed = (size && lacks_data_locked(ref) ? PREFETCH_DATA : 0) |
				  (needs_head_locked(access, ref, i, ttl) ? PREFETCH_HEAD : 0);

		if (size > bytes_left)
			break;
		bytes_left -= size;
		if (!pattern_has_passed_locked(ref, access->now))
			window.requests_max -= add_locked(plan, ref, allowed & needed);
	}
}

void stat_prefetch_plan_locked(struct listing_cache *listings, const struct entry_access *access,
			       uint64_t bytes_max, struct prefetch_plan *out)
{
	unsigned allowed = access->needs_head ? PREFETCH_HEAD : 0;
	bool likely_read;

	out->count = 0;
	pattern_note_access_locked(listings, access->entry, access->now);
	if (pattern_is_reading_locked(access->entry.page->listing))
		allowed |= PREFETCH_DATA;
	/*
	 * If the accessed file is likely to be read, GET it now. The reply has the attributes too,
	 * so the lookup needs no HEAD. A file that has been opened before may still be cached, so
	 * that takes the stronger evidence of the whole mount.
	 */
	likely_read =
		(access->unopened && (allowed & PREFETCH_DATA)) ||
		(access->needs_head && pattern_mount_is_reading_locked(listings, access->now));
	if (likely_read && lacks_data_locked(access->entry))
		add_locked(out, access->entry, PREFETCH_DATA);
	if (allowed)
		plan_window_locked(access, allowed, listings->ttl, bytes_max, out);
}
