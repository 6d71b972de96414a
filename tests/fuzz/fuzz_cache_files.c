/*
 * The files in cache_dir, as a crash, a bad disk or a person may leave them.
 *
 * A mount has cached two objects. The input's first line names one of the kinds of damage below,
 * and the rest is its bytes. The next mount must start, and must never serve a wrong byte.
 */
#include "fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "disk/block_cache.h"
#include "disk/block_shards.h"
#include "disk/space_limit.h"
#include "disk/upload_record.h"

#define ORIGIN "origin"
#define CONTENT "abcdefghijklmnopqrstuvwxyz"

int __wrap_pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *until);

static const struct store_object object = { .size = sizeof(CONTENT) - 1, .etag = "e" };
static char cache_dir[PATH_MAX];

/* What the first mount left. */
static struct {
	unsigned shard; /* of "k" */
	char dir[3];
	struct cache_name block;
	uint64_t used;
} left;

/* However slow the machine, the tidying is over when the tier has opened. */
int __wrap_pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *until)
{
	return pthread_join(thread, result);
}

static const char *path_of(const char *dir, const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s/%s", cache_dir, cache_dir_name(geteuid()).text, dir,
		 name);
	return path;
}

static struct disk *open_disk(void)
{
	const struct disk_config config = { cache_dir, 16 * MIB, ORIGIN, .no_uring = true };
	struct disk *disk;
	struct err err;

	require(disk_open(&config, NULL, &disk, &err) == 0);
	return disk;
}

static uint64_t used_by(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	require(shards_recount(disk));
	return accounting_used(&disk->accounting);
}

static int put(struct disk *disk, const char *key)
{
	char data[] = CONTENT;

	return block_cache_write(disk, (struct block_cache_key){ key, &object },
				 &(struct disk_piece){ { 0, object.size }, data, NULL });
}

/* Return: whether it is there. */
static bool get(struct disk *disk, const char *key)
{
	char data[sizeof(CONTENT)] = "";
	struct range missing =
		block_cache_read(disk, (struct block_cache_key){ key, &object },
				 &(struct disk_piece){ { 0, object.size }, data, NULL });

	require(range_len(missing) || same_text(data, CONTENT));
	return !range_len(missing);
}

static void find_block(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);
	struct block_file entry;

	for (left.shard = 0; !disk->accounting.table.shards[left.shard].bytes;)
		left.shard++;
	require(shard_sample(disk, left.shard, &entry, 1) == 1);
	left.block = entry.name;
	memcpy(left.dir, entry.name.text, 2);
}

static void fill_cache(void)
{
	struct disk *disk = open_disk();

	require(put(disk, "k") == 0);
	find_block(disk);
	require(put(disk, "other") == 0);
	require(mkdir(path_of(".", "uploads"), 0700) == 0);
	left.used = used_by(disk);
	disk_close(disk);
}

static size_t read_file(const char *path, void *out, size_t room)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, out, room);

	require(len > 0);
	close(fd);
	return len;
}

/* The bytes replace the block of "k". Only the very same ones are believed. */
static void try_block(struct input bytes)
{
	const char *path = path_of(left.dir, left.block.text);
	char before[256];
	size_t len = read_file(path, before, sizeof(before));
	struct disk *disk;

	write_file(path, bytes);
	disk = open_disk();
	require(get(disk, "k") == same_bytes(bytes, (struct input){ before, len }));
	require(put(disk, "k") == 0 && get(disk, "k") && get(disk, "other"));
	require(used_by(disk) == left.used);
	disk_close(disk);
}

/* The bytes are XORed into the ledger, from the tally of "k" on. */
static void spoil_ledger(struct input bytes, bool seal)
{
	const char *path = path_of(".", "ledger");
	struct usage_table table;

	require(read_file(path, &table, sizeof(table)) == sizeof(table));
	for (size_t i = 0; i < bytes.len; i++)
		((char *)&table)[(left.shard * sizeof(struct dir_usage) + i) % sizeof(table)] ^=
			bytes.data[i];
	if (seal)
		table.crc = cache_crc32c(table.shards, sizeof(table.shards));
	write_file(path, (struct input){ (char *)&table, sizeof(table) });
}

static void require_recovery(void)
{
	struct disk *disk = open_disk();

	require(used_by(disk) == left.used && get(disk, "k") && get(disk, "other"));
	disk_close(disk);
}

static void try_flipped_ledger(struct input bytes)
{
	spoil_ledger(bytes, false);
	require_recovery();
}

static void try_other_ledger(struct input bytes)
{
	write_file(path_of(".", "ledger"), bytes);
	require_recovery();
}

/* Nothing shows that its tallies are wrong, so they may cost blocks. */
static void try_sealed_ledger(struct input bytes)
{
	struct disk *disk;

	spoil_ledger(bytes, true);
	disk = open_disk();
	get(disk, "k");
	if (!put(disk, "new"))
		require(get(disk, "new"));
	disk_close(disk);
}

struct scan {
	struct disk *disk;
	struct fields *uploads;
};

static void take_upload(void *context, const char *key, const char *upload_id,
			struct upload_record record)
{
	struct scan *scan = context;

	require(*key && *upload_id); /* or its abort would be another request */
	fields_add(scan->uploads, key, upload_id);
	upload_record_release(scan->disk, record, true);
}

/* Add the key and id of each upload that a mount would abort. Return: how many there are now. */
static size_t take_uploads(struct disk *disk, struct fields *uploads)
{
	upload_record_scan(disk, take_upload, &(struct scan){ disk, uploads });
	return uploads->count;
}

static bool names_our_origin(struct input record)
{
	char *line;
	bool reserved_here;

	take_until(&record, "\n");
	line = take_line(&record);
	reserved_here = !uri_decode(line, false) && same_text(line, "origin " ORIGIN);
	free(line);
	return reserved_here;
}

/* The bytes are the record of an upload. Nobody else's is aborted, and ours reads back. */
static void try_upload(struct input bytes)
{
	struct fields first = { 0 }, again = { 0 };
	struct disk *disk;

	write_file(path_of("uploads", left.block.text), bytes);
	disk = open_disk();
	if (take_uploads(disk, &first)) {
		struct upload_record held =
			upload_record_add(disk, first.items[0].name, first.items[0].value);

		require(first.count == 1 && names_our_origin(bytes));
		require(held.mapping && take_uploads(disk, &again) == 0);
		upload_record_release(disk, held, false);
		require(take_uploads(disk, &again) == 1 && fields_equal(&first, &again));
		require(same_text(first.items[0].name, again.items[0].name));
	}
	require(used_by(disk) == left.used);
	disk_close(disk);
	fields_free(&again);
	fields_free(&first);
}

/* The bytes are the name of somebody's file, in each of our directories. It stays. */
static void try_stranger(struct input bytes)
{
	const char *const dirs[] = { ".", left.dir, "uploads" };
	char *name = text_of(bytes);
	bool fits = *name && strlen(name) <= NAME_MAX && !strchr(name, '/') &&
		    !cache_name_is_valid(name) && access(path_of(".", name), F_OK);

	for (size_t i = 0; fits && i < ARRAY_SIZE(dirs); i++)
		write_file(path_of(dirs[i], name), bytes);
	if (fits) {
		struct disk *disk = open_disk();

		require(take_uploads(disk, &(struct fields){ 0 }) == 0);
		require(get(disk, "k") && space_evict(disk, GIB) && !get(disk, "k"));
		disk_close(disk);
	}
	for (size_t i = 0; fits && i < ARRAY_SIZE(dirs); i++)
		require(access(path_of(dirs[i], name), F_OK) == 0);
	free(name);
}

void fuzz_one(struct input input)
{
	static const struct {
		const char *name;
		void (*try)(struct input bytes);
	} kinds[] = {
		{ "block", try_block },		{ "flipped", try_flipped_ledger },
		{ "ledger", try_other_ledger }, { "sealed", try_sealed_ledger },
		{ "stranger", try_stranger },	{ "upload", try_upload },
	};
	struct input kind = take_until(&input, "\n");

	snprintf(cache_dir, sizeof(cache_dir), "%s/cache", scratch_dir());
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!same_bytes(kind, input_of(kinds[i].name)))
			continue;
		fill_cache();
		kinds[i].try(input);
		remove_tree(cache_dir);
	}
}
