#include "backend/dir/files/key_tree.h"

#include <dirent.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/xattr_record.h"

enum {
	FOUND = 1
};

struct key_growth {
	size_t base; /* the length of the directory's key */
	size_t growth;
};

size_t key_length(size_t base, const char *name, unsigned type)
{
	size_t len = base + strlen(name) + (type == DT_DIR);

	return (type == DT_REG || type == DT_DIR) && len <= KEY_MAX && utf8_valid(name) ? len : 0;
}

static int find_object(void *base, int dir, const char *name, unsigned type)
{
	size_t len = key_length(*(size_t *)base, name, type);

	if (!len)
		return 0;
	return type == DT_REG ? FOUND : holds_object(dir, name, len);
}

int holds_keys_below(int dir, size_t key_len)
{
	return fs_scan(dir, find_object, &key_len);
}

int holds_object(int parent, const char *name, size_t key_len)
{
	SCOPED_FD dir = fs_open_dir(parent, name);
	struct object_info info;
	int ret;

	if (dir == -EACCES)
		/*
		 * The gateway can read the directories that it creates, so another program made
		 * this one, and such a directory counts as a marker. A listing inside it will
		 * report the error.
		 */
		return FOUND;
	if (dir < 0)
		return fs_absent(dir) ? 0 : dir;
	ret = record_load_marker(dir, &info, NULL);
	if (ret == -ENOENT)
		return holds_keys_below(dir, key_len);
	return ret ?: FOUND;
}

static int check_entry(void *ctx, int dir, const char *name, unsigned type)
{
	const struct key_growth *keys = ctx;
	size_t len = key_length(keys->base, name, type);
	SCOPED_FD child = -1;

	if (len && len + keys->growth > KEY_MAX)
		return -ENAMETOOLONG;
	if (!len || type != DT_DIR)
		return 0;
	child = fs_open_dir(dir, name);
	if (child < 0)
		return fs_absent(child) ? 0 : child;
	return check_key_growth(child, len, keys->growth);
}

int check_key_growth(int dir, size_t key_len, size_t growth)
{
	return fs_scan(dir, check_entry, &(struct key_growth){ key_len, growth });
}
