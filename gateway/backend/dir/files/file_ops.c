#include "backend/dir/files/file_ops.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

int fs_open_dir(int dir, const char *name)
{
	int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return errno == ELOOP ? -ENOTDIR : -errno;
	return fd;
}

int fs_open_file(int dir, const char *name, struct stat *st)
{
	SCOPED_FD fd = -1;

	/*
	 * Check the type before opening, since merely opening a device can have side effects. Check
	 * it again afterwards, since the entry may have been replaced in between.
	 */
	if (fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!S_ISREG(st->st_mode))
		return -ENOENT;
	fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return errno == ELOOP ? -ENOENT : -errno;
	if (fstat(fd, st))
		return -errno;
	return S_ISREG(st->st_mode) ? fd_take(&fd) : -ENOENT;
}

bool fs_absent(int errnum)
{
	return errnum == -ENOENT || errnum == -ENOTDIR;
}

int fs_seek(int fd, off_t offset)
{
	return lseek(fd, offset, SEEK_SET) < 0 ? -errno : 0;
}

int fs_truncate(int fd, off_t size)
{
	return ftruncate(fd, size) ? -errno : 0;
}

int fs_write(int fd, const void *data, size_t len)
{
	while (len) {
		ssize_t done = write(fd, data, len);

		if (done < 0)
			return -errno;
		data = (const char *)data + done;
		len -= done;
	}
	return 0;
}

int fs_append(int to, int from, off_t offset, size_t len)
{
	for (off_t end = offset + len; offset < end;) {
		ssize_t done = copy_file_range(from, &offset, to, NULL, end - offset, 0);

		if (done <= 0)
			return done ? -errno : -ENODATA;
	}
	return 0;
}

static unsigned type_of(int dir, const struct dirent *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN || fstatat(dir, entry->d_name, &st, AT_SYMLINK_NOFOLLOW))
		return entry->d_type;
	return IFTODT(st.st_mode);
}

int fs_scan(int dir, fs_visit_fn visit, void *ctx)
{
	int fd = fs_open_dir(dir, "."); /* so as not to move the offset of @dir */
	DIR *stream;
	int ret = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	stream = fdopendir(fd);
	if (!stream) {
		close(fd);
		return -ENOMEM;
	}
	while (!ret) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(stream);
		if (!entry) {
			ret = -errno;
			break;
		}
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			ret = visit(ctx, dir, entry->d_name, type_of(dir, entry));
	}
	closedir(stream);
	return ret;
}

static int remove_entry(void *ctx, int dir, const char *name, unsigned type)
{
	if (type == DT_DIR) {
		SCOPED_FD child = fs_open_dir(dir, name);
		int ret = child < 0 ? child : fs_clear(child);

		if (ret)
			return ret;
	}
	return unlinkat(dir, name, type == DT_DIR ? AT_REMOVEDIR : 0) ? -errno : 0;
}

int fs_clear(int dir)
{
	return fs_scan(dir, remove_entry, NULL);
}
