#include "rename_order.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* A marker may be followed by a few more files, such as a log. Each wait costs two round trips. */
#define SMALL_FILE_MAX (16 * MIB)
enum {
	LAST_FILES = 4
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Setting any attribute stores a ctime. Without one, the mtime is that of the last write. */
struct timespec rename_order_time_of(const struct attrs *attrs)
{
	if (attrs->known & ATTR_CTIME)
		return attrs->ctime;
	return attrs->known & ATTR_MTIME ? attrs->mtime : (struct timespec){ 0 };
}

static int by_writers_clock(const void *left, const void *right)
{
	const struct ordered_file *a = *(struct ordered_file *const *)left;
	const struct ordered_file *b = *(struct ordered_file *const *)right;

	return timespec_compare(a->written, b->written)
		       ?: COMPARE(b->size, a->size)
		       ?: strcmp(a->name, b->name);
}

static int by_stores_clock(const void *left, const void *right)
{
	const struct ordered_file *a = *(struct ordered_file *const *)left;
	const struct ordered_file *b = *(struct ordered_file *const *)right;

	return COMPARE(a->stored, b->stored) ?: by_writers_clock(left, right);
}

void rename_order_sort(struct ordered_file **files, size_t count)
{
	time_t latest = 0;

	qsort(files, count, sizeof(struct ordered_file *), by_writers_clock);
	for (size_t i = 0; i < count; i++)
		if (files[i]->own)
			files[i]->stored = latest = MAX(latest, files[i]->stored);
	qsort(files, count, sizeof(struct ordered_file *), by_stores_clock);
}

/* The length of the directory part of @name, with its final slash. */
static size_t directory_len(const char *name)
{
	const char *slash = strrchr(name, '/');

	return slash ? slash + 1 - name : 0;
}

static bool is_stored_file(const struct ordered_file *file)
{
	return file->listed && file->name[directory_len(file->name)];
}

static bool share_directory(const struct ordered_file *a, const struct ordered_file *b)
{
	size_t len = directory_len(a->name);

	return strncmp(a->name, b->name, len) == 0 && directory_len(b->name) == len;
}

static bool is_last_in_directory(struct ordered_file *const *files, size_t at, size_t count)
{
	for (size_t i = at + 1; i < count; i++)
		if (share_directory(files[at], files[i]) && is_stored_file(files[i]))
			return false;
	return true;
}

bool rename_order_is_tied_for_last(struct ordered_file *const *files, size_t at, size_t count)
{
	const struct ordered_file *file = files[at];
	bool in_last_second = file->stored == files[count - 1]->stored, tied = false;

	for (size_t i = 0; i < count; i++) {
		if (i == at || !(in_last_second || share_directory(file, files[i])))
			continue;
		if (files[i]->stored > file->stored)
			return false;
		tied |= files[i]->stored == file->stored;
	}
	return tied && file->stored;
}

void rename_order_choose_waits(struct ordered_file *const *files, size_t count)
{
	size_t later = 0;

	for (size_t at = count; at--;) {
		struct ordered_file *file = files[at];
		bool for_all = !later || (later < LAST_FILES && file->size <= SMALL_FILE_MAX);

		if (!is_stored_file(file))
			continue;
		file->waits = for_all || is_last_in_directory(files, at, count);
		file->scope = for_all ? 0 : directory_len(file->name);
		later++;
	}
}
