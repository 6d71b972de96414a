#include "kept_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "disk_private.h"

#define UNSAVED_DIR "unsaved"
#define PRIVATE_DIR "s3rdmafs-unsaved-" /* followed by six random characters */
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static bool is_private(const char *dir, uid_t owner)
{
	struct stat st;

	return lstat(dir, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == owner &&
	       !(st.st_mode & (S_IWGRP | S_IWOTH));
}

/* Append the matches of @pattern in @dir to @out. Wildcards in @dir itself are escaped. */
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

/*
 * Other users may be able to write to @place, and could create a directory there that is named like
 * ours. So search only directories that belong to @owner and that nobody else can write to.
 */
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

/*
 * Without a cache_dir, look for a directory that another mount of this user has made. Sharing one
 * directory makes all of the user's kept changes count against cache_size.
 */
static void find_private_dir(struct disk *disk) REQUIRES(accounting_lock)
{
	glob_t dirs = { 0 };

	glob_in(disk_base_dir(&disk->config), PRIVATE_DIR "??????", &dirs);
	for (size_t i = 0; i < dirs.gl_pathc && !*disk->kept_dir_path; i++)
		if (is_private(dirs.gl_pathv[i], geteuid()))
			snprintf(disk->kept_dir_path, PATH_MAX, "%s", dirs.gl_pathv[i]);
	globfree(&dirs);
}

int kept_dir_open(struct disk *disk, bool create)
{
	char *path = disk->kept_dir_path;
	int dir;

	if (disk->config.dir) {
		if (!*path)
			snprintf(path, PATH_MAX, "%s/%s/" UNSAVED_DIR, disk->config.dir,
				 cache_dir_name(geteuid()).text);
		return cache_dir_open_subdir(disk->accounting.dir_fd, UNSAVED_DIR, create);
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
	snprintf(path, PATH_MAX, "%s/" PRIVATE_DIR "XXXXXX", disk_base_dir(&disk->config));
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

/*
 * Recounts are rate-limited, because the directory may be large. This mount accounts for its own
 * files as it adds and removes them, so only changes by other processes are noticed late.
 */
void kept_dir_recount(struct disk *disk)
{
	struct dir_usage *usage = &disk->accounting.kept_files;
	int64_t began = clock_now();
	int dir = kept_dir_open(disk, false);
	struct stat st;

	if (dir < 0 || fstat(dir, &st)) {
		*usage = (struct dir_usage){ 0 };
	} else if (usage->stamp != file_time_ns(st.st_ctim) && began >= disk->kept_recount_at) {
		usage->bytes = count_bytes(dir);
		disk->kept_recount_at = clock_throttle(began);
		/*
		 * Do not trust a very recent ctime: another change within the same tick of the
		 * filesystem's clock would leave it the same.
		 */
		usage->stamp =
			time(NULL) - st.st_ctime > 1 ? file_time_ns(st.st_ctim) : USAGE_STALE;
	}
	if (dir >= 0)
		close(dir);
}

void kept_dir_subtract_usage(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);

	disk->accounting.kept_files.bytes -= MIN(bytes, disk->accounting.kept_files.bytes);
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
