#include <stdlib.h>

#include "dir/object.h"
#include "dir/path.h"
#include "dir/upload.h"

struct file_writer {
	struct writer base;
	struct root *root;
	struct temp temp; /* stays zeroed for a marker */
};

static struct file_writer *file_of(struct writer *writer)
{
	return container_of(writer, struct file_writer, base);
}

static bool is_marker(const struct put_request *put)
{
	return !*path_leaf(put->name.key);
}

int put_precheck(struct root *root, const struct put_request *put, struct fault *fault)
{
	if (put->upload_id)
		return part_precheck(root, put, fault);
	if (is_marker(put) && put->size)
		return fault_set(fault, FAULT_INVALID_ARGUMENT,
				 "a key that ends in a slash is a directory, and can hold no data");
	return object_precheck(root, &put->name, put->headers, &put->conditions, fault);
}

int dir_put(struct backend *be, const struct put_request *put, struct writer **out,
	    struct fault *fault)
{
	struct file_writer *file;
	int ret = put_precheck(root_of(be), put, fault);

	if (ret)
		return ret;
	file = calloc(1, sizeof(*file));
	if (!file)
		return fault_nomem(fault);
	file->base.put = *put;
	file->root = root_of(be);
	ret = is_marker(put) ? 0 : temp_create_file(file->root, &file->temp);
	if (ret) {
		dir_end_write(&file->base);
		return fault_errno(fault, ret, "cannot create a file");
	}
	*out = &file->base;
	return 0;
}

int dir_write(struct writer *writer, const void *data, size_t len, struct fault *fault)
{
	int ret = fs_write(file_of(writer)->temp.fd, data, len);

	return ret ? fault_errno(fault, ret, "cannot write the data") : 0;
}

int dir_commit(struct writer *writer, const struct sum *sum, struct object_info *out,
	       struct fault *fault)
{
	struct file_writer *file = file_of(writer);
	const struct put_request *put = &writer->put;
	const struct new_object object = { is_marker(put) ? NULL : &file->temp,
					   { .headers = put->headers, .sum = sum } };

	if (put->upload_id)
		return part_publish(file->root, put, &file->temp, sum, out, fault);
	return object_publish(file->root, &put->name, &put->conditions, &object, out, fault);
}

void dir_end_write(struct writer *writer)
{
	struct file_writer *file = file_of(writer);

	temp_discard(&file->temp);
	free(file);
}
