#include "access_pattern.h"

#include <limits.h>
#include <string.h>

enum {
	/* A sequential run may skip entries, but must access one in every so many. */
	STRIDE_MAX = 4,
	/*
	 * How many unrelated accesses may come between two consecutive accesses of a run, as when
	 * two threads scan different parts of the directory.
	 */
	INTERLEAVED_MAX = 16,
	MOUNT_INTERLEAVED_MAX = 32, /* the same, counting the accesses in all directories */

	SEQUENTIAL_RUN_MIN = 2, /* prefetching starts when a run is this long */
	DEPTH_PER_ACCESS = 4,	/* entries added to the window by each access of the run */

	/* Inode numbers rise this many times in a row by chance only once in thousands of tries. */
	RISING_RUN_MIN = 6,

	/*
	 * A read adds this to the read score, and each access subtracts 1. So the score stays level
	 * if the program reads half of the entries that it accesses.
	 */
	SCORE_PER_READ = 2,
	SCORE_READING = 2,	 /* from this score on, the program counts as reading */
	SCORE_MOUNT_READING = 8, /* from this mount-wide score on, it does so in any directory */
	SCORE_MAX = 32,

	/* Prefetch no file that is more than this many times the size of those recently read. */
	SIZE_RATIO_MAX = 8,
	SIZE_DECAY = 32, /* each read shrinks the pattern's read_size by 1/SIZE_DECAY */
};

/*
 * A GET of this size costs about the same as a HEAD, so files up to this size are exempt from
 * SIZE_RATIO_MAX.
 */
#define CHEAP_GET_SIZE (64 * KIB)

static bool was_just_accessed_locked(struct entry_ref ref, int64_t now) REQUIRES(listing_lock)
{
	return state_at(ref)->accessed_at && now - state_at(ref)->accessed_at < PATTERN_TIMEOUT;
}

/* In a repeated pass every entry has been accessed before, so only a recent access counts. */
bool pattern_has_passed_locked(struct entry_ref ref, int64_t now)
{
	return ref.page->listing->pattern.repeat_pass ? was_just_accessed_locked(ref, now)
						      : state_at(ref)->accessed_at;
}

bool pattern_is_reading_locked(const struct dir_listing *listing)
{
	return listing->pattern.read_score >= SCORE_READING;
}

bool pattern_mount_is_reading_locked(const struct listing_cache *listings, int64_t now)
{
	return now - listings->mount_pattern.updated_at < PATTERN_TIMEOUT &&
	       listings->mount_pattern.read_score >= SCORE_MOUNT_READING;
}

/* Size matters: a program that reads small label files may not want the images beside them. */
bool pattern_is_like_those_read_locked(struct entry_ref ref)
{
	const struct dir_listing *listing = ref.page->listing;
	const struct store_object *object = &entry_at(ref)->object;
	uint64_t size_max = MAX(listing->pattern.read_size * SIZE_RATIO_MAX, CHEAP_GET_SIZE);

	return *object->etag && object->size && object->size <= MIN(size_max, FILE_WHOLE_MAX);
}

bool pattern_will_read_locked(struct entry_ref ref)
{
	return pattern_is_reading_locked(ref.page->listing) &&
	       pattern_is_like_those_read_locked(ref);
}

bool pattern_follows_previous_locked(struct entry_ref ref, int64_t now)
{
	return ref.index &&
	       was_just_accessed_locked((struct entry_ref){ ref.page, ref.index - 1 }, now);
}

/*
 * A program that only needs file types, such as find, stats only the objects that are small enough
 * to be symbolic links: the listing has told it that the others are regular files. So larger
 * objects are predicted only if the program has just accessed one, or is reading.
 */
static bool includes_large_locked(struct entry_ref accessed) REQUIRES(listing_lock)
{
	return entry_at(accessed)->object.size >= PATH_MAX ||
	       pattern_is_reading_locked(accessed.page->listing);
}

/* Names that consist of dots and slashes, or are empty as a marker's is, are never accessed. */
static bool is_candidate(struct entry_ref ref, bool include_large)
{
	const struct store_entry *entry = entry_at(ref);

	return (include_large || entry->object.size < PATH_MAX) &&
	       entry->name[strspn(entry->name, "./")];
}

/*
 * A program that walks a tree treats every directory alike. So a directory that has been idle
 * inherits the latest pattern from anywhere in the mount, if that pattern is recent. The new
 * accesses may come from another program, though. So the inherited read score is capped, and
 * prefetching of data stops unless the first entry is read.
 */
static void restart_if_idle_locked(const struct listing_cache *listings,
				   struct access_pattern *pattern, int64_t now)
	REQUIRES(listing_lock)
{
	if (now - pattern->updated_at < PATTERN_TIMEOUT)
		return;
	*pattern = now - listings->mount_pattern.updated_at < PATTERN_TIMEOUT
			   ? listings->mount_pattern
			   : (struct access_pattern){ 0 };
	pattern->last_number = 0;
	pattern->read_score = MIN(pattern->read_score, SCORE_READING + 1);
	pattern->rising_run = pattern->rising_run >= RISING_RUN_MIN ? RISING_RUN_MIN - 1 : 0;
}

/*
 * Whether an access that skips @stride entries after @earlier continues a run. A program that takes
 * its files from many small directories at random often hits such a pair by chance, but with many
 * accesses elsewhere in between. So those may come only after a subdirectory, which a walk descends
 * into, or within a run that skips nothing and is alone in its directory.
 */
static bool continues_run_locked(const struct listing_cache *listings, struct entry_ref earlier,
				 unsigned stride, int64_t now) REQUIRES(listing_lock)
{
	uint32_t here = earlier.page->listing->accesses - state_at(earlier)->access_index;
	uint32_t anywhere = listings->accesses - state_at(earlier)->mount_access_index;

	return was_just_accessed_locked(earlier, now) && here <= INTERLEAVED_MAX &&
	       (anywhere <= MOUNT_INTERLEAVED_MAX || is_subdir(entry_at(earlier)) ||
		(!here && !stride));
}

/*
 * The length of the sequential run that an access to @ref continues, or 0. At the start of a page
 * there are no earlier entries to check, so the directory's current run is assumed to go on.
 */
static unsigned sequential_run_to_locked(const struct listing_cache *listings, struct entry_ref ref,
					 int64_t now) REQUIRES(listing_lock)
{
	const struct dir_listing *listing = ref.page->listing;
	bool include_large = includes_large_locked(ref);

	for (unsigned stride = 0; stride < STRIDE_MAX; stride += is_candidate(ref, include_large)) {
		if (ref.index-- == 0)
			return listing->pattern.sequential_run;
		if (continues_run_locked(listings, ref, stride, now))
			return MIN(state_at(ref)->sequential_run + 1, PREFETCH_DEPTH_MAX);
	}
	return 0;
}

static int clamp_score(int score)
{
	return MIN(MAX(score, 0), SCORE_MAX);
}

/*
 * Add @change to the read score, and make @pattern the mount's latest. The mount keeps a separate
 * score across all directories, and does not copy the directory's. In a tree walk, the program
 * returns to a parent, where it may read nothing, to stat the next subdirectory. Copying the
 * parent's score would then erase what the previous subdirectory built up.
 */
static void update_locked(struct listing_cache *listings, struct access_pattern *pattern,
			  int change, int64_t now) REQUIRES(listing_lock)
{
	struct access_pattern *mount = &listings->mount_pattern;
	int mount_score = now - mount->updated_at < PATTERN_TIMEOUT ? mount->read_score : 0;

	pattern->read_score = clamp_score(pattern->read_score + change);
	pattern->updated_at = now;
	*mount = *pattern;
	mount->read_score = clamp_score(mount_score + change);
}

void pattern_note_access_locked(struct listing_cache *listings, struct entry_ref accessed,
				int64_t now)
{
	struct dir_listing *listing = accessed.page->listing;
	struct access_pattern *pattern = &listing->pattern;
	struct entry_state *state = state_at(accessed);
	/* The lookup, the stat and the open of one file count as a single access. */
	bool is_new = !was_just_accessed_locked(accessed, now);

	restart_if_idle_locked(listings, pattern, now);
	if (is_new) {
		pattern->repeat_pass = state->accessed_at;
		pattern->sequential_run = sequential_run_to_locked(listings, accessed, now);
		state->sequential_run = pattern->sequential_run;
		state->access_index = ++listing->accesses;
		state->mount_access_index = ++listings->accesses;
		pattern->rising_run =
			state->number > pattern->last_number ? pattern->rising_run + 1 : 0;
		pattern->last_number = state->number;
	}
	state->accessed_at = now;
	update_locked(listings, pattern, is_new ? -1 : 0, now);
}

void pattern_note_read_locked(struct listing_cache *listings, struct dir_listing *listing,
			      uint64_t size, int64_t now)
{
	struct access_pattern *pattern = &listing->pattern;

	restart_if_idle_locked(listings, pattern, now);
	pattern->read_size = MAX(size, pattern->read_size - pattern->read_size / SIZE_DECAY);
	update_locked(listings, pattern, SCORE_PER_READ, now);
}

/*
 * Predictions stop at the end of the listing page. They resume when the program reaches the next
 * page.
 */
static void predict_sequential_locked(struct entry_ref accessed, struct prefetch_window *window)
	REQUIRES(listing_lock)
{
	size_t depth =
		MIN(state_at(accessed)->sequential_run * DEPTH_PER_ACCESS, PREFETCH_DEPTH_MAX);
	bool include_large = includes_large_locked(accessed);
	struct entry_ref ref = accessed;

	while (++ref.index < ref.page->count && window->count < depth)
		if (is_candidate(ref, include_large))
			window->entries[window->count++] = ref;
}

/* Keep the window sorted by inode number. If it is full, its last entry is dropped. */
static void insert_by_number_locked(struct prefetch_window *window, struct entry_ref ref)
	REQUIRES(listing_lock)
{
	size_t at;

	window->count += window->count < PREFETCH_DEPTH_MAX;
	for (at = window->count - 1;
	     at && state_at(window->entries[at - 1])->number > state_at(ref)->number; at--)
		window->entries[at] = window->entries[at - 1];
	window->entries[at] = ref;
}

/* Choose, from all the directory's pages, the entries with the next higher inode numbers. */
static void predict_by_number_locked(struct entry_ref accessed, struct prefetch_window *window)
	REQUIRES(listing_lock)
{
	uint64_t after = state_at(accessed)->number, limit = UINT64_MAX;
	bool include_large = includes_large_locked(accessed);
	struct listing_page *page;

	DL_FOREACH(accessed.page->listing->pages, page) {
		for (struct entry_ref ref = { page, 0 }; ref.index < page->count; ref.index++) {
			uint64_t number = state_at(ref)->number;

			if (number <= after || number >= limit || !is_candidate(ref, include_large))
				continue;
			insert_by_number_locked(window, ref);
			if (window->count == PREFETCH_DEPTH_MAX)
				limit = state_at(window->entries[window->count - 1])->number;
		}
	}
}

void pattern_predict_locked(struct entry_ref accessed, struct prefetch_window *out)
{
	unsigned rising_run = accessed.page->listing->pattern.rising_run;

	out->count = 0;
	out->requests_max = REQUESTS_PER_ACCESS;
	if (rising_run < RISING_RUN_MIN &&
	    state_at(accessed)->sequential_run >= SEQUENTIAL_RUN_MIN) {
		predict_sequential_locked(accessed, out);
	} else if (rising_run % REQUESTS_PER_ACCESS == RISING_RUN_MIN) {
		/*
		 * This scans every page of the directory, so it is done only on every eighth
		 * access, which may then send eight times as many requests.
		 */
		predict_by_number_locked(accessed, out);
		out->requests_max *= REQUESTS_PER_ACCESS;
	}
}
