#include "file_list.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cache/cache.h"

/* The path, the key and the ETag follow, each with its NUL. */
struct file_record {
	uint64_t size;
	uint16_t path_size, key_size, etag_size, may_be_link;
};

/* A container may have no directory that we can write to. The list then goes in memory. */
int file_list_open(struct file_list *list)
{
	int ret, fd = open(disk_base_dir(&(struct disk_config){ 0 }),
			   O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		fd = memfd_create("warm", MFD_CLOEXEC);
	*list = (struct file_list){ .stream = fd < 0 ? NULL : fdopen(fd, "w+") };
	if (list->stream)
		return 0;
	ret = err_negative(-errno);
	if (fd >= 0)
		close(fd);
	return ret;
}

void file_list_close(struct file_list *list)
{
	fclose(list->stream);
}

int file_list_add(struct file_list *list, const struct listed_file *file)
{
	struct file_record record = { file->object.size, strlen(file->path) + 1,
				      strlen(file->object.key) + 1, strlen(file->object.etag) + 1,
				      file->may_be_link };

	if ((list->reading && fseeko(list->stream, list->end, SEEK_SET)) ||
	    !fwrite(&record, sizeof(record), 1, list->stream) ||
	    !fwrite(file->path, record.path_size, 1, list->stream) ||
	    !fwrite(file->object.key, record.key_size, 1, list->stream) ||
	    !fwrite(file->object.etag, record.etag_size, 1, list->stream))
		return err_negative(-errno);
	list->reading = false;
	list->end += sizeof(record) + record.path_size + record.key_size + record.etag_size;
	return 0;
}

int file_list_seek(struct file_list *list, off_t position)
{
	list->reading = true;
	return fseeko(list->stream, position, SEEK_SET) ? -errno : 0;
}

static bool read_text(struct file_list *list, size_t size, char *out, size_t room)
{
	return size <= room && fread(out, size, 1, list->stream) && !out[size - 1];
}

int file_list_next(struct file_list *list, struct listed_file *out)
{
	struct warm_object *object = &out->object;
	struct file_record record;

	if (!fread(&record, sizeof(record), 1, list->stream))
		return ferror(list->stream) ? -EIO : -ENOENT;
	object->size = record.size;
	out->may_be_link = record.may_be_link;
	if (!read_text(list, record.path_size, out->path, sizeof(out->path)) ||
	    !read_text(list, record.key_size, object->key, sizeof(object->key)) ||
	    !read_text(list, record.etag_size, object->etag, sizeof(object->etag)))
		return -EIO;
	return 0;
}
