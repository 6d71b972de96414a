#include "temp_file.h"

#include <fcntl.h>
#include <unistd.h>

int temp_file_create(int dir, struct temp_file *out)
{
	struct temp_file temp = { .file = IO_NO_FILE };

	temp.file.fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (temp.file.fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
		temp.name = cache_name_random();
		temp.file.fd =
			openat(dir, temp.name.text, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	}
	if (temp.file.fd < 0)
		return err_negative(-errno);
	*out = temp;
	return 0;
}

int temp_file_link(int dir, const struct temp_file *temp, int to_dir, const char *to_name)
{
	struct io_path path = io_path_of(temp->file.fd);

	if (*temp->name.text)
		return linkat(dir, temp->name.text, to_dir, to_name, 0) ? -errno : 0;
	return linkat(AT_FDCWD, path.text, to_dir, to_name, AT_SYMLINK_FOLLOW) ? -errno : 0;
}

void temp_file_unlink(int dir, struct temp_file *temp)
{
	if (*temp->name.text)
		unlinkat(dir, temp->name.text, 0);
	*temp->name.text = '\0';
}
