/* Parts that are copied from an object. Holding its file open is what keeps to one version. */
#include <inttypes.h>
#include <stdlib.h>

#include "dir/upload.h"

#define PIECE_SIZE (256 * KIB)

struct copy {
	struct reader *source;
	struct temp file;
	struct sum sum; /* its kind is known from the start */
	struct fault *fault;
};

/* @state may be NULL. */
static int pump(struct copy *copy, struct checksum *state)
{
	void *piece = malloc(PIECE_SIZE);
	int ret = piece ? 0 : fault_nomem(copy->fault);

	for (uint64_t left = copy->source->range.len, len; left && !ret; left -= len) {
		len = MIN(left, PIECE_SIZE);
		ret = dir_read(copy->source, piece, len, copy->fault);
		if (ret)
			break;
		if (state)
			checksum_update(state, piece, len);
		ret = fs_write(copy->file.fd, piece, len);
		if (ret)
			ret = fault_errno(copy->fault, ret, "cannot write the part");
	}
	free(piece);
	return ret;
}

static int fill_and_sum(struct copy *copy)
{
	struct checksum state;
	int ret = checksum_start(&state, copy->sum.kind);

	if (ret)
		return fault_errno(copy->fault, ret, "cannot start the checksum");
	ret = pump(copy, &state);
	checksum_finish(&state, copy->sum.value);
	return ret;
}

static int fill(struct copy *copy)
{
	const struct byte_range *range = &copy->source->range;
	int ret = fs_append(copy->file.fd, copy->source->fd, range->first, range->len);

	if (ret == -EXDEV) /* the source is on a filesystem mounted below the root */
		return pump(copy, NULL);
	if (!ret)
		return 0;
	return dir_verify(copy->source, copy->fault)
		       ?: fault_errno(copy->fault, ret, "cannot copy the data");
}

static int publish(struct root *root, const struct copy_request *request, struct copy *copy,
		   struct object_info *out)
{
	const struct reader *source = copy->source;
	struct fields record = { 0 };
	const struct put_request put = { .name = request->name,
					 .upload_id = request->upload_id,
					 .part = request->part,
					 .headers = &record };
	int ret;

	fields_addf(&record, PART_ORIGIN, "%s %" PRIu64 " %" PRIu64, source->info.etag,
		    source->range.first, source->range.len);
	if (fields_error(&record))
		ret = fault_nomem(copy->fault);
	else
		ret = part_publish(root, &put, &copy->file, &copy->sum, out, copy->fault);
	fields_free(&record);
	return ret;
}

static int make_part(struct root *root, const struct copy_request *request, struct copy *copy,
		     struct object_info *out)
{
	int ret = temp_create_file(root, &copy->file);

	if (ret)
		ret = fault_errno(copy->fault, ret, "cannot create a file");
	if (!ret)
		ret = copy->sum.kind ? fill_and_sum(copy) : fill(copy);
	if (!ret)
		ret = dir_verify(copy->source, copy->fault);
	if (!ret)
		ret = publish(root, request, copy, out);
	temp_discard(&copy->file);
	return ret;
}

int dir_copy_part(struct backend *be, const struct copy_request *request, struct object_info *out,
		  struct fault *fault)
{
	const struct get_request get = { .name = request->source };
	struct copy copy = { .fault = fault };
	struct byte_range range;
	struct upload upload;
	int ret = upload_open(root_of(be), &request->name, request->upload_id, 0, &upload, fault);

	copy.sum.kind = upload.plan.kind;
	upload_close(&upload);
	if (!ret)
		ret = dir_get(be, &get, &copy.source, fault);
	if (ret)
		return ret;
	ret = copy_resolve(request, &copy.source->info, &range, fault);
	if (!ret) {
		dir_narrow(copy.source, &range);
		ret = make_part(root_of(be), request, &copy, out);
	}
	dir_end_read(copy.source);
	return ret;
}
