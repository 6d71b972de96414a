#include "history.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

#define FILES_MAX 16384

/* Each thread begins with a jump. Beyond those, a jump has to be followed by a long run. */
#define FREE_JUMPS 32
#define BYTES_PER_JUMP (8 * MIB)

/* A program may read this much twice, such as a header, or an eighth of what it reads if more. */
#define FREE_REPEATS (16 * MIB)

struct file_history {
	_Atomic uint64_t key;
	_Atomic uint64_t began_at;  /* history_table.bytes before the first read */
	_Atomic uint64_t low, high; /* every read has been between these offsets */
	_Atomic uint64_t bytes, jumps;
};

static struct history_table {
	_Atomic uint64_t bytes; /* read directly, from all files */
	struct file_history files[FILES_MAX];
} * table;

static uint64_t page_cache_size; /* a guess */

int history_init(void)
{
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	page_cache_size = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / 2;
	return table == MAP_FAILED ? -ENOMEM : 0;
}

/* The daemon's stamp would not do, as a file may get a new one each time that it is opened. */
uint64_t history_key(const struct statx *file)
{
	const uint64_t identity[] = { file->stx_dev_minor, file->stx_ino, file->stx_size,
				      file->stx_mtime.tv_sec };
	uint64_t key = 0;

	for (size_t i = 0; i < ARRAY_SIZE(identity); i++)
		key = (key + identity[i]) * UINT64_C(0x9e3779b97f4a7c15); /* Fibonacci hashing */
	return key ^ key >> 32;
}

/* A history lapses once the page cache would have had to evict the first bytes in it. */
static bool is_current(const struct file_history *file, uint64_t key)
{
	return file->key == key && table->bytes - file->began_at < page_cache_size;
}

bool history_favours_direct(uint64_t key, uint64_t offset, uint64_t len)
{
	const struct file_history *file = &table->files[key % FILES_MAX];
	uint64_t span;

	if (!is_current(file, key))
		return true;
	/* If more has been read than the span holds, the excess has been read twice. */
	span = MAX((uint64_t)file->high, offset + len) - MIN((uint64_t)file->low, offset);
	return file->bytes + len <= span + MAX(FREE_REPEATS, span / 8) &&
	       file->jumps <= FREE_JUMPS + file->bytes / BYTES_PER_JUMP;
}

void history_record(uint64_t key, uint64_t offset, uint64_t len, bool jumped)
{
	struct file_history *file = &table->files[key % FILES_MAX];

	if (!is_current(file, key))
		*file = (struct file_history){ .key = key,
					       .began_at = table->bytes,
					       .low = offset };
	file->low = MIN((uint64_t)file->low, offset);
	file->high = MAX((uint64_t)file->high, offset + len);
	file->bytes += len;
	file->jumps += jumped;
	table->bytes += len;
}
