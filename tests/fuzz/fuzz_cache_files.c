/*
 * Fuzzes the files in cache_dir, as a crash, a bad disk or a person may leave them.
 *
 * A first mount caches two objects, "k" and "other". The input's first line names a kind of damage
 * (see fuzz_one()), and the rest is the data for it. The next mount must start, and must never
 * serve a wrong byte.
 */
#include "fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "disk/backing_files.h"
#include "disk/block_cache.h"
#include "disk/block_shards.h"
#include "disk/space_limit.h"
#include "disk/upload_record.h"
#include "disk/whole_file.h"

#define ORIGIN "origin"
#define CONTENT "abcdefghijklmnopqrstuvwxyz"

int __wrap_pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *until);

static const struct store_object object = { .size = sizeof(CONTENT) - 1, .etag = "e" };
static char cache_dir[PATH_MAX];

/* The state that the first mount left: where the block of "k" is, and the space used. */
static struct {
	unsigned shard;
	char dir[3];
	struct cache_name block;
	uint64_t used;
} initial;

/* Wait without a time-out, so that the trim thread has always finished when disk_open() returns. */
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

/* Read the object @key, and check its bytes. Return: whether it was cached. */
static bool get(struct disk *disk, const char *key)
{
	char data[sizeof(CONTENT)] = "";
	struct range missing =
		block_cache_read(disk, (struct block_cache_key){ key, &object },
				 &(struct disk_piece){ { 0, object.size }, data, NULL });

	require(range_len(missing) || same_text(data, CONTENT));
	return !range_len(missing);
}

static bool is_any_file(struct disk *disk, const struct block_file *entry)
{
	return true;
}

static void find_block(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);
	struct block_file entry;

	for (initial.shard = 0; !disk->accounting.table.shards[initial.shard].bytes;)
		initial.shard++;
	require(shard_sample(disk, initial.shard, &entry, 1, is_any_file) == 1);
	initial.block = entry.name;
	memcpy(initial.dir, entry.name.text, 2);
}

static void fill_cache(void)
{
	struct disk *disk = open_disk();

	require(put(disk, "k") == 0);
	find_block(disk);
	require(put(disk, "other") == 0);
	require(mkdir(path_of(".", "uploads"), 0700) == 0);
	initial.used = used_by(disk);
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

/* Replace the block file of "k" with @bytes. It must be a hit only if they are identical. */
static void try_block(struct input bytes)
{
	const char *path = path_of(initial.dir, initial.block.text);
	char before[256];
	size_t len = read_file(path, before, sizeof(before));
	struct disk *disk;

	write_file(path, bytes);
	disk = open_disk();
	require(get(disk, "k") == same_bytes(bytes, (struct input){ before, len }));
	require(put(disk, "k") == 0 && get(disk, "k") && get(disk, "other"));
	require(used_by(disk) == initial.used);
	disk_close(disk);
}

/*
 * Replace the index of a whole file with @bytes. Only the object's short last block is cached. It
 * must read back right or not at all, the file must not pass for sealed, and a write must heal it.
 */
static void try_index(struct input bytes)
{
	const struct store_object large = { .size = WHOLE_FILE_MIN + object.size, .etag = "e" };
	const struct block_cache_key key = { "large", &large };
	char right[] = CONTENT, data[sizeof(CONTENT)] = "", dir[3] = "";
	const struct disk_piece written = { { WHOLE_FILE_MIN, large.size }, right, NULL };
	const struct disk_piece read = { written.range, data, NULL };
	struct disk *disk = open_disk();
	struct whole_file whole;
	struct err err;

	require(backing_files_start(disk, &err) == 0);
	require(block_cache_write_in_order(disk, key, &written) == 0);
	require(whole_file_open(&whole, disk, key) == 0);
	whole_file_close(&whole);
	memcpy(dir, whole.index.name.text, 2);
	write_file(path_of(dir, whole.index.name.text), bytes);

	require(!whole_file_open_sealed(&whole, disk, key));
	require(range_len(block_cache_read(disk, key, &read)) || same_text(data, CONTENT));
	require(block_cache_write_in_order(disk, key, &written) == 0);
	require(!range_len(block_cache_read(disk, key, &read)) && same_text(data, CONTENT));
	disk_close(disk);
}

/* XOR @bytes into the ledger file, starting at the entry for the shard of "k". */
static void corrupt_ledger(struct input bytes, bool fix_crc)
{
	const char *path = path_of(".", "ledger");
	struct usage_table table;

	require(read_file(path, &table, sizeof(table)) == sizeof(table));
	for (size_t i = 0; i < bytes.len; i++)
		((char *)&table)[(initial.shard * sizeof(struct dir_usage) + i) % sizeof(table)] ^=
			bytes.data[i];
	if (fix_crc)
		table.crc = cache_crc32c(table.shards, sizeof(table.shards));
	write_file(path, (struct input){ (char *)&table, sizeof(table) });
}

static void require_recovery(void)
{
	struct disk *disk = open_disk();

	require(used_by(disk) == initial.used && get(disk, "k") && get(disk, "other"));
	disk_close(disk);
}

static void try_flipped_ledger(struct input bytes)
{
	corrupt_ledger(bytes, false);
	require_recovery();
}

static void try_other_ledger(struct input bytes)
{
	write_file(path_of(".", "ledger"), bytes);
	require_recovery();
}

/* With a valid CRC the damage cannot be detected, so blocks may be evicted needlessly. */
static void try_ledger_with_valid_crc(struct input bytes)
{
	struct disk *disk;

	corrupt_ledger(bytes, true);
	disk = open_disk();
	get(disk, "k");
	if (!put(disk, "new"))
		require(get(disk, "new"));
	disk_close(disk);
}

struct record_scan {
	struct disk *disk;
	struct fields *uploads;
};

static void take_upload(void *context, const char *key, const char *upload_id,
			struct upload_record record)
{
	struct record_scan *scan = context;

	/* Without both, the request to abort the upload would mean something else. */
	require(*key && *upload_id);
	fields_add(scan->uploads, key, upload_id);
	upload_record_release(scan->disk, record, true);
}

/* Add the key and id of each upload that a mount would abort. Return: how many there are now. */
static size_t take_uploads(struct disk *disk, struct fields *uploads)
{
	upload_record_scan(disk, take_upload, &(struct record_scan){ disk, uploads });
	return uploads->count;
}

static bool names_our_origin(struct input record)
{
	char *line;
	bool is_ours;

	take_until(&record, "\n");
	line = take_line(&record);
	is_ours = !uri_decode(line, false) && same_text(line, "origin " ORIGIN);
	free(line);
	return is_ours;
}

/*
 * Use @bytes as an upload record. It must be picked up only if it names our origin, and its key and
 * id must then survive being written to a new record and read again.
 */
static void try_upload(struct input bytes)
{
	struct fields first = { 0 }, again = { 0 };
	struct disk *disk;

	write_file(path_of("uploads", initial.block.text), bytes);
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
	require(used_by(disk) == initial.used);
	disk_close(disk);
	fields_free(&again);
	fields_free(&first);
}

/* Create a foreign file named @bytes in each of our directories. None may be deleted. */
static void try_foreign_file(struct input bytes)
{
	const char *const dirs[] = { ".", initial.dir, "uploads" };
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
		{ "block", try_block },		  { "flipped", try_flipped_ledger },
		{ "ledger", try_other_ledger },	  { "sealed", try_ledger_with_valid_crc },
		{ "stranger", try_foreign_file }, { "upload", try_upload },
		{ "index", try_index },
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
