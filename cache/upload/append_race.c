#include "append_race.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/meta.h"

#define NEEDLE_MAX (4 * KIB)
#define SEARCH_STEP MIB
#define PAUSE_MAX (2 * SEC)

enum {
	PAUSE_DOUBLINGS = 3,
	ANCESTOR_TEXT_MAX = 64 /* more than one ancestor takes up in the metadata */
};

/* Return: the latest commit of @name's writer that @ancestry has, or NULL. */
static const struct ancestor *find_writer(const struct ancestry *ancestry, struct ancestor name)
{
	for (unsigned i = 0; i < ancestry->count && name.writer; i++)
		if (ancestry->items[i].writer == name.writer)
			return &ancestry->items[i];
	return NULL;
}

static bool has_commit(const struct ancestry *ancestry, struct ancestor name)
{
	const struct ancestor *latest = find_writer(ancestry, name);

	return latest && latest->commit >= name.commit;
}

/*
 * Whether @ancestry would name @attempt if that had been stored. An ancestry loses its oldest
 * entries first, so it must reach back to before the attempt, or never have lost any.
 */
static bool covers(const struct ancestry *ancestry, const struct fields *meta,
		   const struct append_attempt *attempt)
{
	const struct ancestor *base = find_writer(ancestry, attempt->base);

	if (find_writer(ancestry, attempt->names[0]))
		return true;
	if (!ancestry_includes(ancestry, attempt->base))
		return false;
	return !base || base->commit == attempt->base.commit ||
	       (ancestry->count < ANCESTRY_MAX &&
		meta_user_size(meta) + ANCESTOR_TEXT_MAX <= STORE_USER_META_MAX);
}

/* Return: -EILSEQ if the winner has what looks like our bytes at one of the offsets @starts. */
static int search_bytes(struct race *race, struct range starts)
{
	uint64_t size = race->head.reply.object.size, from = race->intent.append_from;
	size_t len = MIN(race->size - from, NEEDLE_MAX);
	char needle[NEEDLE_MAX], *theirs = malloc(SEARCH_STEP + len);
	int ret = theirs ? race->read(race, (struct range){ from, from + len }, needle) : -ENOMEM;

	for (uint64_t off = starts.start; off < starts.end && off + len <= size && !ret;
	     off += SEARCH_STEP) {
		struct range step =
			range_within(off, MIN(starts.end - off, SEARCH_STEP) + len - 1, size);

		ret = race_fetch_winner(race, step, theirs);
		if (!ret && memmem(theirs, range_len(step), needle, len))
			ret = -EILSEQ;
	}
	free(theirs);
	return ret;
}

/* Equal bytes prove nothing, since each rank of a job may append the same line. */
int append_find_attempt(struct race *race, const struct append_attempt *attempt)
{
	const struct store_reply *winner = &race->head.reply;
	struct ancestry ancestry;
	int ret;

	ancestry_read(&winner->meta, winner->object.size, winner->object.etag, &ancestry);
	if (has_commit(&ancestry, attempt->names[0]) || has_commit(&ancestry, attempt->names[1]))
		return APPEND_IS_STORED;
	if (covers(&ancestry, &winner->meta, attempt))
		return 0;
	ret = search_bytes(race, attempt->starts);
	race->may_pass |= ret == -ENOMEM || ret == -ECANCELED;
	err_format(&race->why, "a reply was lost, and theirs %s",
		   ret == -EILSEQ ? "may have our bytes already"
				  : "could not be checked for our bytes");
	return ret;
}

/* The pause is measured in attempts, since those are what collide. */
bool append_back_off(struct append_backoff *backoff, int64_t timeout)
{
	int64_t now = clock_now();

	if (!backoff->rounds) {
		backoff->deadline = clock_add(now, timeout);
	} else if (now < backoff->deadline) {
		int64_t took = now - backoff->round_began;
		int64_t longest = MIN(took << MIN(backoff->rounds, PAUSE_DOUBLINGS), PAUSE_MAX);

		usleep(clock_jitter(longest) / USEC);
	} else {
		return false;
	}
	backoff->rounds++;
	backoff->round_began = clock_now();
	return true;
}
