/*
 * What the mount says about a path may be just what is out of date. So a path that cannot be opened
 * is refreshed as a name in its directory, and a symbolic link is refreshed before it is followed.
 */
#include "command.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "control/client.h"
#include "control/ioctl.h"

#define LINKS_MAX 40 /* the kernel's limit on symlinks in one path */

struct path_parts {
	char dir[PATH_MAX], name[NAME_MAX + 1];
};

/* @path must be shorter than PATH_MAX. Return: false if it does not end in a name. */
static bool split(const char *path, struct path_parts *out)
{
	char copy[PATH_MAX];
	const char *name;

	stpcpy(copy, path);
	name = basename(copy);
	if (strlen(name) > NAME_MAX || *name == '/' || !strcmp(name, ".") || !strcmp(name, ".."))
		return false;
	stpcpy(out->name, name);
	stpcpy(copy, path);
	stpcpy(out->dir, dirname(copy));
	return true;
}

/* Refresh @name in the directory @path; or, if @name is empty, @path itself. */
static int send_refresh(const char *path, const char *name, struct err *err)
{
	struct refresh_args args = { 0 };
	int fd = control_open(path, err), ret;

	if (fd < 0)
		return fd;
	stpcpy(args.name, name);
	do
		ret = control_ioctl(fd, path, REFRESH_IOCTL, &args, err);
	while (!ret && args.ticket);
	close(fd);
	return ret;
}

/* Refresh the last name of @path whose directory is there, and cut @path off after that name. */
static int refresh_in_directory(char path[PATH_MAX], struct err *err)
{
	struct path_parts parts;
	int ret = -ENOENT;

	while (split(path, &parts)) {
		ret = send_refresh(parts.dir, parts.name, err);
		if (ret != -ENOENT && ret != -ENOTDIR)
			break;
		stpcpy(path, parts.dir);
	}
	return ret;
}

/* If @path is a symbolic link, replace it by the path of its target, and return true. */
static bool follow_link(char path[PATH_MAX])
{
	char target[PATH_MAX];
	struct path_parts parts;
	ssize_t len = readlink(path, target, sizeof(target) - 1);

	if (len <= 0 || !split(path, &parts))
		return false;
	target[len] = '\0';
	if (*target == '/')
		return stpcpy(path, target);
	return snprintf(path, PATH_MAX, "%s/%s", parts.dir, target) < PATH_MAX;
}

/* Refresh @path, without following a link at its end. This may shorten @path. */
static int refresh_one(char path[PATH_MAX], struct err *err)
{
	struct err other;
	size_t len = strlen(path);
	char byte;
	int ret;

	while (len > 1 && path[len - 1] == '/')
		path[--len] = '\0';
	if (readlink(path, &byte, 1) > 0)
		return refresh_in_directory(path, err);
	ret = send_refresh(path, "", err);
	if (!ret || ret == -ENOTTY)
		return ret;
	return refresh_in_directory(path, &other) ? ret : 0;
}

/* It is enough if one step of a chain of links is on a mount. */
static int refresh_path(const char *given, struct err *err)
{
	char path[PATH_MAX];
	bool refreshed = false;
	unsigned links = 0;
	int ret;

	if (snprintf(path, sizeof(path), "%s", given) >= PATH_MAX)
		return err_set(err, -ENAMETOOLONG, "a path is too long");
	do {
		ret = refresh_one(path, err);
		if (ret && ret != -ENOTTY && ret != -ENOENT)
			return ret;
		refreshed |= !ret;
	} while (links++ < LINKS_MAX && follow_link(path));
	return refreshed ? 0 : ret;
}

static int run_refresh(int argc, char *const *argv)
{
	return arguments_run_on_each_path("refresh", argc, argv, refresh_path);
}

const struct command refresh_command = {
	.name = "refresh",
	.usage = USAGE_LINES("PATH..."),
	.summary = "show what other clients have changed, whatever the ttl",
	.help = "Make a mount forget the names and attributes at and below each PATH, so that it\n"
		"asks the store again, whatever its ttl. A PATH need not exist on the mount yet.\n"
		"Open files, unsaved changes and the cached data of unchanged files are kept.\n"
		"\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs refresh /mnt/sets/imagenet\n",
	.run = run_refresh,
};
