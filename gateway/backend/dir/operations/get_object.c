#include <stdlib.h>

#include "backend/dir/files/object_commit.h"

struct file_reader {
	struct reader base;
	struct stat opened;
	uint64_t offset;
};

static struct file_reader *file_of(struct reader *reader)
{
	return container_of(reader, struct file_reader, base);
}

int dir_get_object(struct backend *be, const struct get_request *get, struct reader **out,
		   struct s3_error *error)
{
	SCOPED_FD bucket = bucket_open(root_of(be), get->name.bucket, error);
	struct file_reader *file;
	struct reader *reader;
	int ret;

	if (bucket < 0)
		return bucket;
	file = calloc(1, sizeof(*file));
	if (!file)
		return s3_error_nomem(error);
	reader = &file->base;
	reader->fd = object_open(bucket, get->name.key, &file->opened, &reader->info,
				 &reader->headers, error);
	ret = MIN(reader->fd, 0);
	if (!ret)
		ret = preconditions_check_read(&get->conditions, &reader->info, error);
	if (!ret)
		ret = range_resolve(get->range, reader->info.size, &reader->range, error);
	if (ret) {
		dir_end_read(reader);
		return ret;
	}
	file->offset = reader->range.first;
	*out = reader;
	return 0;
}

void dir_reader_set_range(struct reader *reader, const struct byte_range *range)
{
	reader->range = *range;
	file_of(reader)->offset = range->first;
}

static int changed(struct s3_error *error)
{
	return s3_error_set(error, S3_ERR_SLOW_DOWN,
			    "the file was changed while it was being read");
}

int dir_read(struct reader *reader, void *buf, size_t len, struct s3_error *error)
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

/* Not by the change time: that also moves when the file is replaced, which does a reader no harm.
 */
int dir_verify(struct reader *reader, struct s3_error *error)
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

void dir_end_read(struct reader *reader)
{
	fd_close(&reader->fd);
	fields_free(&reader->headers);
	free(file_of(reader));
}
