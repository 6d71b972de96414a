#include "disk_dir.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define LINKS_MAX 40 /* the kernel's limit on symlinks in one path */

/* Remove the last component of the absolute @path. The root directory is written as "" here. */
static void go_up(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

static int go_down(char path[PATH_MAX], const char *name, size_t len)
{
	size_t used = strlen(path);

	if (used + 1 + len >= PATH_MAX)
		return -ENAMETOOLONG;
	sprintf(path + used, "/%.*s", (int)len, name);
	return 0;
}

static int follow(char path[PATH_MAX], const char *relative, unsigned *links);

static int follow_if_link(char path[PATH_MAX], unsigned *links)
{
	char target[PATH_MAX];
	ssize_t len = readlink(path, target, sizeof(target) - 1);

	/*
	 * @path is not a symlink, or cannot be read. A real error is reported later, when the
	 * directory is opened.
	 */
	if (len < 0)
		return 0;
	if (++*links > LINKS_MAX)
		return -ELOOP;
	target[len] = '\0';
	go_up(path);
	return follow(path, target, links);
}

/*
 * Resolve @relative, starting from the directory @path, and leave the result in @path. Unlike
 * realpath(3), this accepts components that do not exist.
 */
static int follow(char path[PATH_MAX], const char *relative, unsigned *links)
{
	int ret = 0;

	if (*relative == '/')
		*path = '\0';
	for (size_t len; !ret && *relative; relative += len + (relative[len] == '/')) {
		len = strcspn(relative, "/");
		if (len == 2 && strncmp(relative, "..", len) == 0)
			go_up(path);
		else if (strncmp(relative, ".", len) != 0)
			ret = go_down(path, relative, len) ?: follow_if_link(path, links);
	}
	return ret;
}

static int resolve(const char *given, char path[PATH_MAX])
{
	unsigned links = 0;
	int ret;

	*path = '\0';
	if (*given != '/' && !getcwd(path, PATH_MAX))
		return -errno;
	if (strcmp(path, "/") == 0)
		*path = '\0';
	ret = follow(path, given, &links);
	return ret || *path ? ret : go_down(path, "", 0);
}

int disk_dir_resolve(const struct options *options, struct disk_dir *out, struct err *err)
{
	const char *given = disk_base_dir(&options->disk);
	int ret;

	out->what = options->disk.dir ? "cache_dir" : "TMPDIR";
	ret = resolve(given, out->path);
	return ret ? err_set(err, ret, "%s \"%s\": %s", out->what, given, strerror(-ret)) : 0;
}

static bool is_same(const char *a, const char *b)
{
	struct stat one, other;

	return strcmp(a, b) == 0 || (stat(a, &one) == 0 && stat(b, &other) == 0 &&
				     one.st_dev == other.st_dev && one.st_ino == other.st_ino);
}

/*
 * @dir and each of its ancestors are compared with @top by inode, because a bind mount gives a
 * directory a second name. They are also compared by name, because stat(2) fails on a mount whose
 * daemon has died.
 */
static bool is_at_or_under(struct disk_dir dir, const char *top)
{
	for (; !is_same(*dir.path ? dir.path : "/", top); go_up(dir.path))
		if (!*dir.path)
			return false;
	return true;
}

int disk_dir_prepare(struct options *options, struct disk_dir *out, struct err *err)
{
	int ret;

	if (options->read_only && !options->disk.dir && options->ttl != FOREVER)
		return 0; /* such a mount never uses the local disk */
	ret = disk_dir_resolve(options, out, err);
	if (ret)
		return ret;
	if (options->passed_fd < 0 && is_at_or_under(*out, options->mountpoint))
		return err_set(err, -EINVAL,
			       "%s \"%s\" is under the mount point; give a cache_dir= outside it",
			       out->what, out->path);
	if (!options->disk.dir)
		return setenv("TMPDIR", out->path, 1) ? err_nomem(err) : 0;
	options->disk.dir = out->path;
	return 0;
}
