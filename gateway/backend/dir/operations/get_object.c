#include "backend/dir/operations/get_object.h"

#include <stdlib.h>

#include "backend/dir/files/object_lookup.h"
#include "common/scoped_fd.h"

struct file_reader {
	struct object_reader object;
	struct stat opened; /* the file as it was when opened; zeroed for a directory marker */
	uint64_t offset;    /* of the next read */
};

static struct file_reader *file_of(struct body_reader *reader)
{
	return container_of(reader, struct file_reader, object.body);
}

static int changed(struct s3_error *error)
{
	return s3_error_set(error, S3_ERR_SLOW_DOWN,
			    "the file was changed while it was being read");
}

static int dir_read(struct body_reader *reader, void *buf, size_t len, struct s3_error *error)
{
	struct file_reader *file = file_of(reader);

	while (len) {
		ssize_t got = pread(reader->fd, buf, len, file->offset);

		if (got <= 0)
			return got ? s3_error_sys(error, "cannot read the object") : changed(error);
		buf = (char *)buf + got;
		len -= got;
		file->offset += got;
	}
	return 0;
}

static ssize_t dir_read_some(struct body_reader *reader, void *buf, size_t room,
			     struct s3_error *error)
{
	return dir_read(reader, buf, room, error) ?: (ssize_t)room;
}

/*
 * Detect an edit by another program from the file's size and mtime. The ctime is not compared,
 * because it also changes when a rename replaces the file, which is harmless to a reader that
 * already has the old file open.
 */
static int dir_verify(struct body_reader *reader, struct s3_error *error)
{
	const struct stat *then = &file_of(reader)->opened;
	struct stat now;

	if (!S_ISREG(then->st_mode))
		return 0;
	if (fstat(reader->fd, &now))
		return s3_error_sys(error, "cannot examine the object");
	if (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)
		return changed(error);
	return 0;
}

static void dir_close_reader(struct body_reader *reader)
{
	struct file_reader *file = file_of(reader);

	fd_close(&reader->fd);
	fields_free(&file->object.headers);
	free(file);
}

static const struct body_reader_ops file_reader_ops = {
	.read = dir_read,
	.read_some = dir_read_some,
	.verify = dir_verify,
	.close = dir_close_reader,
};

int dir_get_object(struct storage *storage, const struct get_request *get,
		   struct object_reader **out, struct s3_error *error)
{
	SCOPED_FD bucket = bucket_open(root_of(storage), get->name.bucket, error);
	struct object_reader *object;
	struct file_reader *file;
	int ret;

	if (bucket < 0)
		return bucket;
	file = calloc(1, sizeof(*file));
	if (!file)
		return s3_error_nomem(error);
	object = &file->object;
	object->body.ops = &file_reader_ops;
	object->body.fd = object_open(bucket, get->name.key, &file->opened, &object->info,
				      &object->headers, error);
	ret = MIN(object->body.fd, 0);
	if (!ret)
		ret = preconditions_check_read(&get->conditions, &object->info, error);
	if (!ret)
		ret = range_resolve(get->range, object->info.size, &object->body.range, error);
	if (ret) {
		dir_close_reader(&object->body);
		return ret;
	}
	file->offset = object->body.range.first;
	*out = object;
	return 0;
}

void dir_reader_set_range(struct object_reader *object, const struct byte_range *range)
{
	object->body.range = *range;
	file_of(&object->body)->offset = range->first;
}
