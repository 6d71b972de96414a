#include "kept_writer.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "block_shards.h"
#include "cache/kept.h"
#include "space_limit.h"

#define UNSAVED_DIR "unsaved"
#define PRIVATE_DIR "s3rdmafs-unsaved-" /* and six random letters, without a cache_dir */
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static bool is_private(const char *dir, uid_t owner)
{
	struct stat st;

	return lstat(dir, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == owner &&
	       !(st.st_mode & (S_IWGRP | S_IWOTH));
}

/* Add what matches @pattern in @dir, whose own name is no pattern. */
static int glob_in(const char *dir, const char *pattern, glob_t *out)
{
	struct strbuf whole = { 0 };
	int ret;

	for (; *dir; dir++)
		strbuf_printf(&whole, "%s%c", strchr("\\*?[", *dir) ? "\\" : "", *dir);
	strbuf_printf(&whole, "/%s", pattern);
	ret = strbuf_error(&whole);
	if (!ret && glob(whole.data, out->gl_pathv ? GLOB_APPEND : 0, NULL, out) == GLOB_NOSPACE)
		ret = -ENOMEM;
	strbuf_free(&whole);
	return ret;
}

/* Anybody can make a directory of either name in a place that is shared. */
int kept_dir_find(const char *place, uid_t owner, const char *pattern, glob_t *out)
{
	char inside[NAME_MAX];
	glob_t dirs = { 0 };
	int ret = glob_in(place, PRIVATE_DIR "??????", &dirs);

	*out = (glob_t){ 0 };
	for (size_t i = 0; !ret && i < dirs.gl_pathc; i++)
		if (is_private(dirs.gl_pathv[i], owner))
			ret = glob_in(dirs.gl_pathv[i], pattern, out);
	globfree(&dirs);
	dirs = (glob_t){ 0 };
	snprintf(inside, sizeof(inside), UNSAVED_DIR "/%s", pattern);
	ret = ret ?: glob_in(place, cache_dir_name(owner).text, &dirs);
	if (!ret && dirs.gl_pathc && is_private(*dirs.gl_pathv, owner))
		ret = glob_in(*dirs.gl_pathv, inside, out);
	globfree(&dirs);
	return ret;
}

/* A user's mounts share one, so that all that they have kept counts towards the budget. */
static void find_private_dir(struct disk *disk)
{
	glob_t dirs = { 0 };

	glob_in(disk_place(&disk->config), PRIVATE_DIR "??????", &dirs);
	for (size_t i = 0; i < dirs.gl_pathc && !*disk->unsaved_dir; i++)
		if (is_private(dirs.gl_pathv[i], geteuid()))
			snprintf(disk->unsaved_dir, PATH_MAX, "%s", dirs.gl_pathv[i]);
	globfree(&dirs);
}

/* With the ledger's lock. Return: a descriptor of the directory. */
static int open_dir(struct disk *disk, bool create)
{
	char *path = disk->unsaved_dir;
	int dir;

	if (disk->config.dir) {
		if (!*path)
			snprintf(path, PATH_MAX, "%s/%s/" UNSAVED_DIR, disk->config.dir,
				 cache_dir_name(geteuid()).text);
		return cache_dir_open_subdir(disk->accounting.home, UNSAVED_DIR, create);
	}
	if (!*path && create)
		find_private_dir(disk);
	dir = *path ? open(path, DIR_FLAGS) : -1;
	if (dir >= 0 && cache_dir_check_private(dir, path, &(struct err){ 0 }) == 0)
		return dir;
	if (dir >= 0)
		close(dir);
	*path = '\0';
	if (!create)
		return -ENOENT;
	snprintf(path, PATH_MAX, "%s/" PRIVATE_DIR "XXXXXX", disk_place(&disk->config));
	dir = mkdtemp(path) ? open(path, DIR_FLAGS) : -1;
	return dir < 0 ? err_negative(-errno) : dir;
}

static uint64_t count_bytes(int dir)
{
	struct dirent **entries = NULL;
	int count = scandirat(dir, ".", &entries, NULL, NULL);
	uint64_t total = 0;

	for (int i = 0; i < count; i++) {
		struct stat st;

		if (!fstatat(dir, entries[i]->d_name, &st, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(st.st_mode))
			total += st.st_blocks * 512;
		free(entries[i]);
	}
	free(entries);
	return total;
}

/* Our own files are added up as they come and go, so only what others do can be seen late. */
void kept_dir_recount(struct disk *disk)
{
	struct dir_usage *usage = &disk->accounting.unsaved_files;
	int64_t began = clock_now();
	int dir = open_dir(disk, false);
	struct stat st;

	if (dir < 0 || fstat(dir, &st)) {
		*usage = (struct dir_usage){ 0 };
	} else if (usage->stamp != shard_time(st.st_ctim) && began >= disk->unsaved_recount_at) {
		usage->bytes = count_bytes(dir);
		disk->unsaved_recount_at = clock_throttle(began);
		/* A second change within one tick of the filesystem's clock would not show. */
		usage->stamp = time(NULL) - st.st_ctime > 1 ? shard_time(st.st_ctim) : USAGE_STALE;
	}
	if (dir >= 0)
		close(dir);
}

void kept_dir_subtract_usage(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);

	disk->accounting.unsaved_files.bytes -= MIN(bytes, disk->accounting.unsaved_files.bytes);
}

static int create_data(void *arg)
{
	struct kept_writer *unsaved = arg;
	struct disk *disk = unsaved->disk;
	char date[DATE_SIZE];
	uint32_t tag;
	ACCOUNTING_GUARD(&disk->accounting);

	if (unsaved->dir < 0)
		unsaved->dir = open_dir(disk, true);
	if (unsaved->dir < 0)
		return unsaved->dir;
	date_format(DATE_AMZ, time(NULL), date);
	random_bytes(&tag, sizeof(tag));
	if (snprintf(unsaved->path, PATH_MAX, "%s/%s-%08x", disk->unsaved_dir, date, tag) >=
	    PATH_MAX)
		return -ENAMETOOLONG;
	unsaved->temp_dir = disk->config.dir ? disk->accounting.home : unsaved->dir;
	return temp_file_create(unsaved->temp_dir, &unsaved->data);
}

/* The claim ends as the file begins to count. */
int kept_writer_end(struct kept_writer *unsaved)
{
	struct disk *disk = unsaved->disk;
	int fd = unsaved->named ? unsaved->data.file.fd : -1;

	temp_file_unlink(unsaved->temp_dir, &unsaved->data);
	if (!unsaved->named)
		io_file_close(&unsaved->data.file);
	if (unsaved->dir >= 0)
		close(unsaved->dir);

	ACCOUNTING_GUARD(&disk->accounting);
	accounting_add_reserved(&disk->accounting, RESERVE_UNSAVED, -unsaved->claimed);
	if (unsaved->named)
		disk->accounting.unsaved_files.bytes += unsaved->claimed + disk->unit;
	kept_dir_recount(disk);
	return fd;
}

int kept_writer_begin(struct disk *disk, uint64_t size, struct kept_writer *out)
{
	int ret;

	*out = (struct kept_writer){ .disk = disk, .dir = -1, .data.file = IO_NO_FILE };
	ret = space_retry_while_full(disk, 0, create_data, out);
	if (!ret && ftruncate(out->data.file.fd, size))
		ret = err_negative(-errno);
	if (ret)
		kept_writer_end(out);
	else /* A filesystem that has no locks can keep the bytes all the same. */
		flock(out->data.file.fd, LOCK_EX);
	return ret;
}

struct writing {
	const struct io_file *file;
	struct range range;
	const char *data;
};

static int write_now(void *arg)
{
	const struct writing *writing = arg;

	return io_write(writing->file, writing->range.start, writing->data,
			range_len(writing->range));
}

int kept_writer_write(struct kept_writer *unsaved, struct range range, const char *data)
{
	struct disk *disk = unsaved->disk;
	uint64_t start = align_down(range.start, disk->unit), end = align_up(range.end, disk->unit);
	uint64_t fresh = end - (start + disk->unit == unsaved->reached ? unsaved->reached : start);

	if (fresh && space_reserve(disk, RESERVE_UNSAVED, fresh))
		return -ENOSPC;
	unsaved->claimed += fresh;
	unsaved->reached = end;
	return space_retry_while_full(disk, fresh, write_now,
				      &(struct writing){ &unsaved->data.file, range, data });
}

int kept_writer_link(struct kept_writer *unsaved)
{
	char name[NAME_MAX];
	int ret;

	snprintf(name, sizeof(name), "%s" KEPT_DATA_SUFFIX, strrchr(unsaved->path, '/') + 1);
	ret = fdatasync(unsaved->data.file.fd)
		      ? err_negative(-errno)
		      : temp_file_link(unsaved->temp_dir, &unsaved->data, unsaved->dir, name);
	unsaved->named = !ret;
	return ret;
}

void kept_dir_sync(const char *path)
{
	char name[PATH_MAX];
	int dir;

	snprintf(name, sizeof(name), "%.*s", (int)(strrchr(path, '/') - path), path);
	dir = open(name, DIR_FLAGS);
	if (dir < 0)
		return;
	fsync(dir);
	close(dir);
}

struct noting {
	const char *path;
	const struct strbuf *text;
};

/* Only the holder of the data's lock writes its note, so the draft's name is nobody else's. */
static int write_note(void *arg)
{
	char name[PATH_MAX + NAME_MAX], draft[PATH_MAX + NAME_MAX];
	const struct noting *note = arg;
	struct io_file file = IO_NO_FILE;
	int ret;

	snprintf(name, sizeof(name), "%s" KEPT_NOTE_SUFFIX, note->path);
	snprintf(draft, sizeof(draft), "%s.new", note->path);
	file.fd = openat(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			 0600);
	if (file.fd < 0)
		return err_negative(-errno);
	ret = io_write(&file, 0, note->text->data, note->text->len);
	if (!ret && (fdatasync(file.fd) || rename(draft, name)))
		ret = err_negative(-errno);
	io_file_close(&file);
	if (ret)
		unlink(draft);
	return ret;
}

int kept_writer_write_note(struct disk *disk, const char *path, const struct strbuf *text)
{
	int ret = strbuf_error(text)
			  ?: space_retry_while_full(disk, text->len, write_note,
						    &(struct noting){ path, text });

	if (!ret)
		kept_dir_sync(path);
	return ret;
}
