#include "backend/dir/operations/put_object.h"

#include <stdlib.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_commit.h"
#include "backend/dir/files/preallocation.h"
#include "backend/dir/multipart/in_place_file.h"
#include "backend/dir/multipart/parts.h"

struct file_writer {
	struct body_writer base;
	struct put_request put;
	struct served_root *root;
	struct temp_entry temp; /* stays zeroed for a directory marker */

	/*
	 * For a part that is written straight to its offset in the object: the upload's in-place
	 * file (in_place_file.h). Otherwise this is -1, and the data goes to @temp.
	 */
	int in_place_fd;
	struct preallocation preallocation;
};

static struct file_writer *file_of(struct body_writer *writer)
{
	return container_of(writer, struct file_writer, base);
}

static bool is_marker(const struct put_request *put)
{
	return !*path_leaf(put->name.key);
}

int put_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error)
{
	if (put->upload_id)
		return part_precheck(root, put, error);
	if (is_marker(put) && put->size)
		return s3_error_set(
			error, S3_ERR_INVALID_ARGUMENT,
			"a key that ends in a slash is a directory, and can hold no data");
	return object_precheck(root, &put->name, put->headers, &put->conditions, error);
}

static int dir_write(struct body_writer *writer, const void *data, size_t len,
		     struct s3_error *error)
{
	struct file_writer *file = file_of(writer);
	bool in_place = file->in_place_fd >= 0;
	int fd = in_place ? file->in_place_fd : file->temp.fd, ret;

	preallocation_advance(&file->preallocation, fd, len);
	ret = in_place ? in_place_write(fd, data, len) : fs_write(fd, data, len);
	return ret ? s3_error_from_errno(error, ret, "cannot write the data") : 0;
}

static void dir_close_writer(struct body_writer *writer)
{
	struct file_writer *file = file_of(writer);

	if (file->in_place_fd >= 0 && !temp_is_moved(&file->temp))
		in_place_punch_hole(file->in_place_fd, &file->put.offset_hint);
	fd_close(&file->in_place_fd);
	temp_discard(&file->temp);
	free(file);
}

static const struct body_writer_ops file_writer_ops = {
	.write = dir_write,
	.close = dir_close_writer,
};

int dir_begin_put(struct storage *storage, const struct put_request *put, struct body_writer **out,
		  struct s3_error *error)
{
	struct file_writer *file;
	int ret = put_precheck(root_of(storage), put, error);

	if (ret)
		return ret;
	file = calloc(1, sizeof(*file));
	if (!file)
		return s3_error_nomem(error);
	file->base.ops = &file_writer_ops;
	file->put = *put;
	file->root = root_of(storage);
	file->in_place_fd = -1;
	ret = is_marker(put) ? 0 : temp_create_file(file->root, &file->temp);
	if (ret) {
		dir_close_writer(&file->base);
		return s3_error_from_errno(error, ret, "cannot create a file");
	}
	file->in_place_fd = part_reserve_in_place(file->root, put);
	if (file->root->on_tmpfs)
		file->preallocation = preallocation_plan(
			file->in_place_fd < 0 ? 0 : put->offset_hint.first, put->size);
	*out = &file->base;
	return 0;
}

int dir_commit_put(struct body_writer *writer, const struct checksum_value *checksum,
		   struct object_info *out, struct s3_error *error)
{
	struct file_writer *file = file_of(writer);
	const struct put_request *put = &file->put;
	const struct new_object object = { is_marker(put) ? NULL : &file->temp,
					   { .headers = put->headers, .checksum = checksum } };

	if (file->in_place_fd >= 0)
		return part_commit_in_place(file->root, put, file->in_place_fd, &file->temp,
					    checksum, out, error);
	if (put->upload_id)
		return part_commit(file->root, put, &file->temp, checksum, out, error);
	return object_commit(file->root, &put->name, &put->conditions, &object, out, error);
}
