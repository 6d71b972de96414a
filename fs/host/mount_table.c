#include "mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/text.h"

static unsigned id_option(const struct mntent *line, const char *name)
{
	const char *option = hasmntopt(line, name);

	return option ? strtoul(option + strlen(name) + 1, NULL, 10) : 0;
}

static void describe(const struct mntent *line, struct mount_table_entry *out)
{
	out->kind = strcmp(line->mnt_type, "fuse.s3rdmafs") == 0 ? MOUNTED_OURS
		    : strcmp(line->mnt_type, "fuse") == 0	 ? MOUNTED_FUSE
								 : MOUNTED_OTHER;
	out->uid = id_option(line, "user_id");
	out->gid = id_option(line, "group_id");
	out->allow_other = hasmntopt(line, "allow_other");
}

static void search_table(struct mount_table_entry *out)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	char text[8 * PATH_MAX];
	struct mntent line;

	if (!table)
		return;
	while (getmntent_r(table, &line, text, sizeof(text)))
		if (strcmp(line.mnt_dir, out->path) == 0)
			describe(&line, out);
	endmntent(table);
}

/*
 * Get the path from /proc/self/fd, because realpath(3) may send requests to a daemon that is stuck.
 * Fall back to realpath() only if /proc fails.
 */
static int canonical_path(int fd, const char *path, char out[PATH_MAX])
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, out, PATH_MAX - 1) > 0 || realpath(path, out) ? 0 : -errno;
}

int mount_table_find(const char *path, struct mount_table_entry *out)
{
	int fd = open(path, O_PATH | O_CLOEXEC), ret;
	struct statx st;

	*out = (struct mount_table_entry){ 0 };
	if (fd < 0)
		return -errno;
	ret = canonical_path(fd, path, out->path);
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &st) == 0)
		out->device = makedev(st.stx_dev_major, st.stx_dev_minor);
	close(fd);
	if (!ret)
		search_table(out);
	return ret;
}

bool mount_is_still_there(const struct mount_table_entry *entry)
{
	struct mount_table_entry now;

	return mount_table_find(entry->path, &now) == 0 && now.kind == entry->kind &&
	       now.device == entry->device;
}

int mount_become_owner(const struct mount_table_entry *entry)
{
	if (entry->kind == MOUNTED_OTHER || entry->allow_other || geteuid() ||
	    (getuid() == entry->uid && getgid() == entry->gid))
		return 0;
	return setgroups(0, NULL) || setgid(entry->gid) || setuid(entry->uid) ? -1 : 0;
}

/* fdinfo shows the device number in the kernel's internal form, whose low 20 bits are the minor. */
static dev_t device_of_connection(int fd)
{
	char text[128];
	unsigned long number = 0;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	file = fopen(text, "re");
	if (!file)
		return 0;
	while (!number && fgets(text, sizeof(text), file))
		number = strtoul(skip_prefix(text, "fuse_connection:") ?: "", NULL, 10);
	fclose(file);
	return makedev(number >> 20, number & ((1 << 20) - 1));
}

dev_t mount_find_device(const char *path, int passed_fd)
{
	struct statx st;

	if (passed_fd >= 0)
		return device_of_connection(passed_fd);
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &st))
		return 0;
	return makedev(st.stx_dev_major, st.stx_dev_minor);
}
