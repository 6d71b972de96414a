#include "kept_writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "cache/kept.h"
#include "io_batch.h"
#include "kept_dir.h"
#include "space_limit.h"

static int create_data(void *arg)
{
	struct kept_writer *writer = arg;
	struct disk *disk = writer->disk;
	char date[DATE_SIZE];
	uint32_t tag;
	ACCOUNTING_GUARD(&disk->accounting);

	if (writer->dir < 0)
		writer->dir = kept_dir_open(disk, true);
	if (writer->dir < 0)
		return writer->dir;
	date_format(DATE_AMZ, time(NULL), date);
	random_bytes(&tag, sizeof(tag));
	if (snprintf(writer->path, PATH_MAX, "%s/%s-%08x", disk->kept_dir_path, date, tag) >=
	    PATH_MAX)
		return -ENAMETOOLONG;
	writer->temp_dir = disk->config.dir ? disk->accounting.dir_fd : writer->dir;
	return temp_file_create(writer->temp_dir, &writer->data);
}

/*
 * The file's bytes move from the reservation to the kept files' total without the accounting lock
 * being released in between, so that they are counted at all times.
 */
int kept_writer_end(struct kept_writer *writer)
{
	struct disk *disk = writer->disk;
	int fd = writer->named ? writer->data.file.fd : -1;

	temp_file_unlink(writer->temp_dir, &writer->data);
	if (!writer->named)
		io_file_close(&writer->data.file);
	if (writer->dir >= 0)
		close(writer->dir);

	ACCOUNTING_GUARD(&disk->accounting);
	accounting_add_reserved(&disk->accounting, RESERVE_UNSAVED, -writer->reserved);
	if (writer->named)
		disk->accounting.kept_files.bytes += writer->reserved + disk->alloc_unit;
	kept_dir_recount(disk);
	return fd;
}

int kept_writer_begin(struct disk *disk, uint64_t size, struct kept_writer *out)
{
	int ret;

	*out = (struct kept_writer){ .disk = disk, .dir = -1, .data.file = IO_NO_FILE };
	ret = space_retry_while_full(disk, 0, create_data, out);
	if (!ret && ftruncate(out->data.file.fd, size))
		ret = err_negative(-errno);
	if (ret)
		kept_writer_end(out);
	else /* ignore a failure: the data is worth keeping even without a lock */
		flock(out->data.file.fd, LOCK_EX);
	return ret;
}

struct kept_write_args {
	const struct io_file *file;
	struct range range;
	const char *data;
};

static int write_range(void *arg)
{
	const struct kept_write_args *args = arg;

	return io_write(args->file, args->range.start, args->data, range_len(args->range));
}

int kept_writer_write(struct kept_writer *writer, struct range range, const char *data)
{
	struct disk *disk = writer->disk;
	uint64_t start = align_down(range.start, disk->alloc_unit),
		 end = align_up(range.end, disk->alloc_unit);
	uint64_t new_bytes =
		end -
		(start + disk->alloc_unit == writer->reserved_end ? writer->reserved_end : start);

	if (new_bytes && space_reserve(disk, RESERVE_UNSAVED, new_bytes))
		return -ENOSPC;
	writer->reserved += new_bytes;
	writer->reserved_end = end;
	return space_retry_while_full(disk, new_bytes, write_range,
				      &(struct kept_write_args){ &writer->data.file, range, data });
}

int kept_writer_link(struct kept_writer *writer)
{
	char name[NAME_MAX];
	int ret;

	snprintf(name, sizeof(name), "%s" KEPT_DATA_SUFFIX, strrchr(writer->path, '/') + 1);
	ret = fdatasync(writer->data.file.fd)
		      ? err_negative(-errno)
		      : temp_file_link(writer->temp_dir, &writer->data, writer->dir, name);
	writer->named = !ret;
	return ret;
}

struct kept_manifest_args {
	const char *path;
	const struct strbuf *text;
};

/*
 * Write the manifest under a temporary name, and rename it into place. Only the holder of the data
 * file's lock writes the manifest, so the temporary name need not be unique.
 */
static int write_note(void *arg)
{
	char name[PATH_MAX + NAME_MAX], temp_name[PATH_MAX + NAME_MAX];
	const struct kept_manifest_args *args = arg;
	struct io_file file = IO_NO_FILE;
	int ret;

	snprintf(name, sizeof(name), "%s" KEPT_MANIFEST_SUFFIX, args->path);
	snprintf(temp_name, sizeof(temp_name), "%s.new", args->path);
	file.fd = openat(AT_FDCWD, temp_name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			 0600);
	if (file.fd < 0)
		return err_negative(-errno);
	ret = io_write(&file, 0, args->text->data, args->text->len);
	if (!ret && (fdatasync(file.fd) || rename(temp_name, name)))
		ret = err_negative(-errno);
	io_file_close(&file);
	if (ret)
		unlink(temp_name);
	return ret;
}

int kept_writer_write_manifest(struct disk *disk, const char *path, const struct strbuf *text)
{
	int ret = strbuf_error(text)
			  ?: space_retry_while_full(disk, text->len, write_note,
						    &(struct kept_manifest_args){ path, text });

	if (!ret)
		kept_dir_sync(path);
	return ret;
}
