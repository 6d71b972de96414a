/*
 * The coldest blocks go first, so a scan, whose blocks are never hit, only replaces its own.
 *
 * Among them the choice is random. Taking the oldest would leave a loop over more than fits with
 * no hit at all. The youngest are spared, though, so that what has just been fetched is there.
 *
 * Old favourites leave in two ways, neither of which a scan can bring about. They make way for
 * blocks that keep coming back (ghosts.h). And while hits leave too few blocks cold, others cool.
 */
#include "eviction.h"

#include <stdlib.h>

#include "block_cache.h"

#define HEAT_MAX 3 /* a mask, too */
#define SAMPLE 32
#define VICTIMS_MAX (SAMPLE / 2)

static unsigned heat_of(const struct stat *st)
{
	return st->st_mtime & HEAT_MAX;
}

static time_t mtime_for(unsigned heat)
{
	return ((time(NULL) - HEAT_MAX) & ~(time_t)HEAT_MAX) | heat;
}

static int note_use(int fd, unsigned heat)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_sec = mtime_for(heat) } };

	return futimens(fd, times) ? -errno : 0;
}

int evict_note_new(int fd)
{
	return note_use(fd, 0);
}

void evict_note_hit(int fd, const struct stat *st)
{
	note_use(fd, MIN(heat_of(st) + 1, HEAT_MAX));
}

static uint64_t capacity_of(const struct disk *disk)
{
	return disk->size / CACHE_BLOCK_SIZE;
}

void evict_note_added(struct disk *disk, const struct cache_name *name)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	ghosts_note_added(&disk->ghosts, capacity_of(disk), name, shard_time(now));
}

static size_t random_below(struct disk *disk, size_t limit)
{
	disk->seed = disk->seed * UINT64_C(6364136223846793005) + 1;
	return (disk->seed >> 32) * limit >> 32;
}

static size_t take_sample(struct disk *disk, struct shard_entry *sample)
{
	unsigned first = random_below(disk, SHARD_COUNT);
	size_t count = 0;

	for (unsigned i = 0; i < SHARD_COUNT && count < SAMPLE; i++) {
		unsigned index = (first + i) % SHARD_COUNT;

		if (disk->accounting.table.shards[index].bytes)
			count += shard_sample(disk, index, sample + count, SAMPLE - count);
	}
	return count;
}

static int by_heat_then_age(const void *left, const void *right)
{
	const struct stat *a = &((const struct shard_entry *)left)->st;
	const struct stat *b = &((const struct shard_entry *)right)->st;
	int64_t later = shard_time(a->st_ctim) - shard_time(b->st_ctim);

	if (heat_of(a) != heat_of(b))
		return heat_of(a) < heat_of(b) ? -1 : 1;
	return (later > 0) - (later < 0);
}

/* How many at the start of a sorted sample have at most this heat. */
static size_t count_up_to(const struct shard_entry *sample, size_t count, unsigned heat)
{
	while (count && heat_of(&sample[count - 1].st) > heat)
		count--;
	return count;
}

static void cool_one(struct disk *disk, const struct shard_entry *warm, size_t count)
{
	const struct shard_entry *entry = &warm[random_below(disk, count)];

	shard_set_mtime(disk, &entry->name, mtime_for(heat_of(&entry->st) - 1));
}

static uint64_t evict(struct disk *disk, const struct shard_entry *victim)
{
	uint64_t bytes = shard_remove(disk, victim);

	if (bytes) {
		disk->evicted_blocks++;
		ghosts_note_evicted(&disk->ghosts, capacity_of(disk), &victim->name,
				    shard_time(victim->st.st_atim));
	}
	return bytes;
}

static uint64_t evict_idle(struct disk *disk, const struct shard_entry *sample, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ghosts_condemn(&disk->ghosts, shard_time(sample[i].st.st_atim)))
			return evict(disk, &sample[i]);
	return 0;
}

static uint64_t evict_coldest(struct disk *disk, struct shard_entry *sample, size_t count,
			      uint64_t wanted)
{
	size_t cold = count_up_to(sample, count, 0);
	size_t coldest = count_up_to(sample, count, heat_of(&sample->st));
	size_t eligible = coldest - coldest / 3;
	uint64_t freed = 0;

	for (unsigned victims = 0; eligible && victims < VICTIMS_MAX && freed < wanted;) {
		struct shard_entry *victim = &sample[random_below(disk, eligible)];
		uint64_t bytes = evict(disk, victim);

		*victim = sample[--eligible];
		if (!bytes)
			continue;
		freed += bytes;
		victims++;
		if (3 * cold < count)
			cool_one(disk, sample + cold, count - cold);
	}
	return freed;
}

uint64_t evict_some(struct disk *disk, uint64_t wanted)
{
	struct shard_entry sample[SAMPLE];
	size_t count = take_sample(disk, sample);

	if (!count) /* the cursors may all have been at the end */
		count = take_sample(disk, sample);
	if (!count)
		return 0;
	qsort(sample, count, sizeof(*sample), by_heat_then_age);
	return evict_idle(disk, sample, count) ?: evict_coldest(disk, sample, count, wanted);
}
