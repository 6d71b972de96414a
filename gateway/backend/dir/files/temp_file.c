#include "backend/dir/files/temp_file.h"

#include <fcntl.h>
#include <stdio.h>

#include "backend/dir/files/file_ops.h"

static void temp_init(struct served_root *root, struct temp_entry *temp, bool is_dir)
{
	uint8_t id[16];

	*temp = (struct temp_entry){ .dir = root->temps, .fd = -1, .live = true, .is_dir = is_dir };
	random_bytes(id, sizeof(id));
	hex_encode(id, sizeof(id), temp->name);
}

int temp_create_file(struct served_root *root, struct temp_entry *temp)
{
	temp_init(root, temp, false);
	temp->fd = openat(root->temps, temp->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return temp->fd < 0 ? -errno : 0;
}

int temp_create_dir(struct served_root *root, struct temp_entry *temp)
{
	temp_init(root, temp, true);
	if (mkdirat(root->temps, temp->name, 0777))
		return -errno;
	temp->fd = fs_open_dir(root->temps, temp->name);
	return MIN(temp->fd, 0);
}

int temp_move(struct temp_entry *temp, int dir, const char *name, unsigned flags)
{
	if (renameat2(temp->dir, temp->name, dir, name, flags))
		return -errno;
	temp->name[0] = '\0';
	return 0;
}

/* Failures are ignored: crash recovery removes what is left at the next start. */
void temp_discard(struct temp_entry *temp)
{
	if (!temp->live)
		return;
	if (!temp_is_moved(temp)) {
		if (temp->is_dir && temp->fd >= 0)
			fs_clear(temp->fd);
		unlinkat(temp->dir, temp->name, temp->is_dir ? AT_REMOVEDIR : 0);
	}
	fd_close(&temp->fd);
	temp->live = false;
}
