/*
 * The blocks with the fewest hits are evicted first. A one-time scan, whose blocks are never hit,
 * therefore replaces only its own blocks.
 *
 * Among the blocks with the fewest hits, the choice is random. If the oldest went first, a program
 * that loops over more data than fits would never get a hit. The youngest third is spared, though,
 * so that data that has just been fetched is still there when it is read.
 *
 * Blocks that were once popular must leave eventually too. Two rules see to that, and a scan
 * triggers neither. First, when evicted blocks have to be fetched again, long-idle blocks are
 * evicted whatever their hits (ghosts.h). Second, if more than two thirds of the sampled blocks
 * have hits, each eviction lowers the hit count of one of those.
 *
 * A whole file is chosen no more often than a single block, so to be fair it would have to go all
 * at once. But then a loop over a few huge files would never get a hit. So it loses only its end,
 * up to an eighth of the cache.
 */
#include "eviction.h"

#include <stdlib.h>

#include "whole_eviction.h"

#define HITS_MAX 3 /* also the mask of the hit count in an mtime */
#define SAMPLE_SIZE 32
#define VICTIMS_MAX (SAMPLE_SIZE / 2)
#define FUTILE_PAUSE_PER_FILE (MSEC / 2) /* several times as long as it takes to check one */
#define WHOLE_FILE_CUT(disk) ((disk)->size_limit / 8)

static unsigned hit_count(const struct stat *st)
{
	return st->st_mtime & HITS_MAX;
}

/* Return: an mtime that encodes @hits in its low bits, and is at most a few seconds in the past. */
static time_t mtime_for(unsigned hits)
{
	return ((time(NULL) - HITS_MAX) & ~(time_t)HITS_MAX) | hits;
}

static int record_use(int fd, unsigned hits)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_sec = mtime_for(hits) } };

	return futimens(fd, times) ? -errno : 0;
}

int eviction_init_block(int fd)
{
	return record_use(fd, 0);
}

void eviction_record_hit(int fd, const struct stat *st)
{
	record_use(fd, MIN(hit_count(st) + 1, HITS_MAX));
}

void eviction_record_partial_hit(int fd, const struct stat *st)
{
	record_use(fd, MAX(hit_count(st), 1));
}

/* The size of the cache in blocks. */
static uint64_t capacity_of(const struct disk *disk)
{
	return disk->size_limit / CACHE_BLOCK_SIZE;
}

void eviction_record_added(struct disk *disk, const struct cache_name *name)
{
	struct timespec now;

	disk->eviction_futile_until = 0;
	clock_gettime(CLOCK_REALTIME, &now);
	ghosts_record_added(&disk->ghosts, capacity_of(disk), name, file_time_ns(now));
}

static size_t random_below(struct disk *disk, size_t limit) REQUIRES(accounting_lock)
{
	disk->random_state = disk->random_state * UINT64_C(6364136223846793005) + 1;
	return (disk->random_state >> 32) * limit >> 32;
}

static bool is_candidate(struct disk *disk, const struct block_file *entry)
	REQUIRES(accounting_lock)
{
	enum eviction_verdict verdict = whole_eviction_check(disk, entry);
	struct open_whole_files *open = &disk->open_whole_files;

	open->count += verdict == EVICTION_BUSY || verdict == EVICTION_PINNED;
	if (verdict == EVICTION_BUSY) {
		open->has_busy = true;
		open->busy = entry->name;
	}
	return verdict == EVICTION_ALLOWED;
}

static size_t take_sample(struct disk *disk, struct block_file *sample) REQUIRES(accounting_lock)
{
	unsigned first = random_below(disk, SHARD_COUNT);
	size_t count = 0;

	disk->open_whole_files = (struct open_whole_files){ 0 };
	for (unsigned i = 0; i < SHARD_COUNT && count < SAMPLE_SIZE; i++) {
		unsigned index = (first + i) % SHARD_COUNT;

		if (disk->accounting.table.shards[index].bytes)
			count += shard_sample(disk, index, sample + count, SAMPLE_SIZE - count,
					      is_candidate);
	}
	return count;
}

static int by_hits_then_age(const void *left, const void *right)
{
	const struct stat *a = &((const struct block_file *)left)->st;
	const struct stat *b = &((const struct block_file *)right)->st;
	int64_t later = file_time_ns(a->st_ctim) - file_time_ns(b->st_ctim);

	if (hit_count(a) != hit_count(b))
		return hit_count(a) < hit_count(b) ? -1 : 1;
	return (later > 0) - (later < 0);
}

/* The number of blocks at the start of a sorted sample that have at most @hits hits. */
static size_t count_up_to(const struct block_file *sample, size_t count, unsigned hits)
{
	while (count && hit_count(&sample[count - 1].st) > hits)
		count--;
	return count;
}

/* Lower the hit count of one of the @count blocks in @warm, chosen at random. All have hits. */
static void decay_one(struct disk *disk, const struct block_file *warm, size_t count)
	REQUIRES(accounting_lock)
{
	const struct block_file *entry = &warm[random_below(disk, count)];

	shard_set_mtime(disk, &entry->name, mtime_for(hit_count(&entry->st) - 1));
}

/* If @victim is a whole file, it loses @cut bytes. */
static uint64_t evict(struct disk *disk, const struct block_file *victim, uint64_t cut)
	REQUIRES(accounting_lock)
{
	bool is_block = cache_name_kind(&victim->name) == NAME_OF_BLOCK;
	uint64_t bytes = is_block ? shard_remove(disk, victim)
				  : whole_eviction_run(disk, &victim->name, cut);

	if (bytes) {
		disk->evicted_blocks += MAX(bytes / CACHE_BLOCK_SIZE, 1);
		ghosts_record_evicted(&disk->ghosts, capacity_of(disk), &victim->name,
				      file_time_ns(victim->st.st_atim));
	}
	return bytes;
}

/* Evict one block, whatever its hit count, if ghosts_should_evict() finds it idle for too long. */
static uint64_t evict_idle(struct disk *disk, const struct block_file *sample, size_t count)
	REQUIRES(accounting_lock)
{
	for (size_t i = 0; i < count; i++)
		if (ghosts_should_evict(&disk->ghosts, file_time_ns(sample[i].st.st_atim)))
			return evict(disk, &sample[i], UINT64_MAX);
	return 0;
}

static uint64_t evict_coldest(struct disk *disk, struct block_file *sample, size_t count,
			      uint64_t wanted) REQUIRES(accounting_lock)
{
	size_t cold = count_up_to(sample, count, 0);
	size_t coldest = count_up_to(sample, count, hit_count(&sample->st));
	size_t eligible = coldest - coldest / 3;
	uint64_t freed = 0;

	for (unsigned victims = 0; eligible && victims < VICTIMS_MAX && freed < wanted;) {
		struct block_file *victim = &sample[random_below(disk, eligible)];
		uint64_t bytes = evict(disk, victim, WHOLE_FILE_CUT(disk));

		*victim = sample[--eligible];
		if (!bytes)
			continue;
		freed += bytes;
		victims++;
		if (3 * cold < count)
			decay_one(disk, sample + cold, count - cold);
	}
	return freed;
}

static bool has_cursor_midway(const struct disk *disk) REQUIRES(accounting_lock)
{
	for (unsigned i = 0; i < SHARD_COUNT; i++)
		if (disk->sample_cursors[i])
			return true;
	return false;
}

bool eviction_is_futile(const struct disk *disk)
{
	return clock_now() < disk->eviction_futile_until;
}

uint64_t eviction_run(struct disk *disk, uint64_t wanted)
{
	struct block_file sample[SAMPLE_SIZE];
	bool began_midway = has_cursor_midway(disk);
	size_t count = take_sample(disk, sample);

	/*
	 * The sample is also empty if all the candidates come before their shards' cursors.
	 * Sampling has then rewound the cursors, so try once more.
	 */
	if (!count && began_midway)
		count = take_sample(disk, sample);
	if (!count && disk->open_whole_files.count > SAMPLE_SIZE)
		disk->eviction_futile_until =
			clock_now() + disk->open_whole_files.count * FUTILE_PAUSE_PER_FILE;
	if (!count)
		return 0;
	qsort(sample, count, sizeof(*sample), by_hits_then_age);
	return evict_idle(disk, sample, count) ?: evict_coldest(disk, sample, count, wanted);
}
