#include "journal_dir.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cache/journal.h"
#include "disk_private.h"

#define JOURNALS_NAME "journal-1" /* with the format's version */

struct journal_file_name journal_file_name(uint64_t number)
{
	struct journal_file_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64, number);
	return name;
}

uint64_t journal_file_number(const struct dirent *entry)
{
	return strtoull(entry->d_name, NULL, 16);
}

static int is_segment(const struct dirent *entry)
{
	return strcmp(entry->d_name, journal_file_name(journal_file_number(entry)).text) == 0;
}

int journal_dir_list(int fd, struct dirent ***out)
{
	int count = scandirat(fd, ".", out, is_segment, alphasort);

	return count < 0 ? err_negative(-errno) : count;
}

void journal_dir_free_list(struct dirent **entries, int count)
{
	for (int i = 0; i < count; i++)
		free(entries[i]);
	if (count >= 0)
		free(entries);
}

static bool has_segments(int fd)
{
	struct dirent **entries = NULL;
	int count = journal_dir_list(fd, &entries);

	journal_dir_free_list(entries, count);
	return count != 0;
}

bool journal_exists_in(const char *cache_dir, uid_t owner)
{
	char path[PATH_MAX];
	bool found = false;
	DIR *journals;

	snprintf(path, sizeof(path), "%s/%s/" JOURNALS_NAME, cache_dir, cache_dir_name(owner).text);
	journals = opendir(path);
	if (!journals)
		return false;
	for (const struct dirent *each; !found && (each = readdir(journals));) {
		int fd = *each->d_name == '.'
				 ? -1
				 : cache_dir_open_subdir(dirfd(journals), each->d_name, false);

		found = fd >= 0 && has_segments(fd);
		if (fd >= 0)
			close(fd);
	}
	closedir(journals);
	return found;
}

struct journal_origin_name {
	char text[HEX_SIZE(CACHE_NAME_DIGEST_SIZE)];
};

static int name_origin(const char *origin, struct journal_origin_name *out)
{
	const struct block_cache_key no_object = { "", &(struct store_object){ 0 } };
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];
	int ret =
		cache_block_digest(&(struct disk_config){ .origin = origin }, no_object, 0, digest);

	if (!ret)
		hex_encode(digest, sizeof(digest), out->text);
	return ret;
}

static int open_numbered(int journals, const struct journal_origin_name *origin, unsigned number,
			 bool create)
{
	char name[NAME_MAX];

	snprintf(name, sizeof(name), "%s-%u", origin->text, number);
	return cache_dir_open_subdir(journals, name, create);
}

/* This takes no lock, since that could drive a starting mount from the log that it should finish.
 */
bool journal_dir_has_log(int user_dir, const char *origin)
{
	int journals = cache_dir_open_subdir(user_dir, JOURNALS_NAME, false);
	struct journal_origin_name name;
	bool found = false;

	if (journals < 0)
		return false;
	if (!name_origin(origin, &name)) {
		for (int i = 0, fd; !found && (fd = open_numbered(journals, &name, i, false)) >= 0;
		     i++) {
			found = has_segments(fd);
			close(fd);
		}
	}
	close(journals);
	return found;
}

/*
 * An origin's directories are numbered from 0, and are never removed. So two mounts that start at
 * once need agree on nothing but the lock.
 */
static int take_first(int journals, const struct journal_origin_name *origin, bool create)
{
	for (unsigned i = 0; i < MAX_MOUNTS; i++) {
		int fd = open_numbered(journals, origin, i, create);

		if (fd < 0)
			return fd;
		/* Look before locking too, so as not to drive a starting mount from an empty one.
		 */
		if ((create || has_segments(fd)) && !flock(fd, LOCK_EX | LOCK_NB) &&
		    (create || has_segments(fd)))
			return fd;
		close(fd);
	}
	return create ? -EUSERS : -ENOENT;
}

int journal_dir_take(struct disk *disk, bool create)
{
	struct journal_origin_name name;
	int journals, fd = name_origin(disk->config.origin, &name);

	if (fd)
		return fd;
	journals = cache_dir_open_subdir(disk->accounting.dir_fd, JOURNALS_NAME, create);
	if (journals < 0)
		return journals;
	fd = take_first(journals, &name, false);
	if (fd == -ENOENT && create) {
		fd = take_first(journals, &name, true);
		fsync(journals);
		fsync(disk->accounting.dir_fd);
	}
	close(journals);
	return fd;
}
