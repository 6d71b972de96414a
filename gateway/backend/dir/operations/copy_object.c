#include "backend/dir/operations/copy_object.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backend/copy_rules.h"
#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_commit.h"
#include "backend/dir/multipart/parts.h"
#include "backend/dir/operations/get_object.h"
#include "backend/dir/operations/put_object.h"

#define PIECE_SIZE (256 * KIB)
#define ATTEMPTS_MAX 4

struct copy_attempt {
	struct served_root *root;
	const struct copy_request *request;
	struct object_reader *source;
	struct temp_entry file; /* stays zeroed if the copy is a directory marker */

	/* The checksum to compute while copying. Its kind is CHECKSUM_NONE if none is needed. */
	struct checksum_value checksum;

	/* The object was being copied onto itself, and another request replaced it meanwhile. */
	bool lost_race;
	struct s3_error *error;
};

/* Fail if the source file has been edited in place since it was opened. */
static int verify_source(struct copy_attempt *copy)
{
	return copy->source->body.ops->verify(&copy->source->body, copy->error);
}

/*
 * Read and write the data a piece at a time, and add it to the checksum @state unless that is NULL.
 */
static int copy_through_buffer(struct copy_attempt *copy, struct checksum *state)
{
	struct body_reader *source = &copy->source->body;
	void *piece = malloc(PIECE_SIZE);
	int ret = piece ? 0 : s3_error_nomem(copy->error);

	for (uint64_t left = source->range.len, len; left && !ret; left -= len) {
		len = MIN(left, PIECE_SIZE);
		ret = source->ops->read(source, piece, len, copy->error);
		if (ret)
			break;
		if (state)
			checksum_update(state, piece, len);
		ret = fs_write(copy->file.fd, piece, len);
		if (ret)
			ret = s3_error_from_errno(copy->error, ret, "cannot write the data");
	}
	free(piece);
	return ret;
}

static int copy_with_checksum(struct copy_attempt *copy)
{
	struct checksum state;
	int ret = checksum_start(&state, copy->checksum.kind);

	if (ret)
		return s3_error_from_errno(copy->error, ret, "cannot start the checksum");
	ret = copy_through_buffer(copy, &state);
	checksum_finish(&state, copy->checksum.value);
	return ret;
}

static int copy_in_kernel(struct copy_attempt *copy)
{
	const struct byte_range *range = &copy->source->body.range;
	int ret = fs_append(copy->file.fd, copy->source->body.fd, range->first, range->len);

	if (ret == -EXDEV) /* the source is on a filesystem mounted below the root */
		return copy_through_buffer(copy, NULL);
	if (!ret)
		return 0;
	return verify_source(copy) ?: s3_error_from_errno(copy->error, ret, "cannot copy the data");
}

static int copy_bytes(struct copy_attempt *copy, bool to_marker)
{
	int ret = to_marker ? 0 : temp_create_file(copy->root, &copy->file);

	if (ret)
		return s3_error_from_errno(copy->error, ret, "cannot create a file");
	ret = copy->checksum.kind ? copy_with_checksum(copy) : copy_in_kernel(copy);
	return ret ?: verify_source(copy);
}

static int make_part(struct copy_attempt *copy, struct object_info *out)
{
	const struct object_reader *source = copy->source;
	struct put_request put = copy->request->put;
	struct fields record = { 0 };
	int ret;

	put.headers = &record;
	fields_addf(&record, PART_ORIGIN, "%s %" PRIu64 " %" PRIu64, source->info.etag,
		    source->body.range.first, source->body.range.len);
	ret = fields_error(&record) ? s3_error_nomem(copy->error) : copy_bytes(copy, false);
	if (!ret)
		ret = part_commit(copy->root, &put, &copy->file, &copy->checksum, out, copy->error);
	fields_free(&record);
	return ret;
}

static int commit_new_file(struct copy_attempt *copy, const struct conditional_headers *conditions,
			   const struct new_object *object, struct object_info *out)
{
	return copy_bytes(copy, !object->file)
		       ?: object_commit(copy->root, &copy->request->put.name, conditions, object,
					out, copy->error);
}

/*
 * Clients copy an object onto itself to change its metadata, so replacing the file's record is
 * usually enough. Either way, the change is made only if the object is still the version that was
 * read. Otherwise it would undo a write that happened meanwhile.
 */
static int commit_onto_itself(struct copy_attempt *copy, const struct new_object *object,
			      struct object_info *out)
{
	const struct put_request *put = &copy->request->put;
	const struct object_info *source = &copy->source->info;
	const struct conditional_headers unchanged = { .match = source->etag };
	struct record_content content = object->content;
	int ret = preconditions_check_write(&put->conditions, source, copy->error);

	if (ret)
		return ret;
	content.modified = time(NULL);
	ret = !object->file || copy->checksum.kind
		      ? -EOPNOTSUPP
		      : object_replace_record(copy->root, &put->name, &unchanged, &content, out,
					      copy->error);
	if (ret == -EOPNOTSUPP)
		ret = copy_check_size(source->size, copy->error)
			      ?: commit_new_file(copy, &unchanged, object, out);
	copy->lost_race = ret && copy->error->status == 412;
	return ret;
}

static int make_object(struct copy_attempt *copy, struct object_info *out)
{
	const struct object_info *source = &copy->source->info;
	struct put_request put = copy->request->put;
	bool is_marker = !*path_leaf(put.name.key);
	struct fields headers = { 0 };
	struct new_object object = { is_marker ? NULL : &copy->file,
				     { &headers, &source->checksum, .etag = source->etag } };
	int ret;

	if (put.checksum_kind &&
	    (put.checksum_kind != source->checksum.kind || source->checksum.parts)) {
		copy->checksum.kind = put.checksum_kind;
		object.content.checksum = &copy->checksum;
	}
	copy_choose_headers(copy->request, &copy->source->headers, &headers);
	put.headers = &headers;
	put.size = source->size;
	ret = fields_error(&headers) ? s3_error_nomem(copy->error)
				     : put_precheck(copy->root, &put, copy->error);
	if (!ret)
		ret = copy_is_onto_itself(copy->request)
			      ? commit_onto_itself(copy, &object, out)
			      : commit_new_file(copy, &put.conditions, &object, out);
	fields_free(&headers);
	return ret;
}

static int use_upload_checksum_kind(struct copy_attempt *copy)
{
	const struct put_request *put = &copy->request->put;
	struct stored_upload upload;
	int ret = upload_open(copy->root, &put->name, put->upload_id, 0, &upload, copy->error);

	copy->checksum.kind = upload.scheme.kind;
	upload_close(&upload);
	return ret;
}

static int attempt(struct copy_attempt *copy, struct object_info *out)
{
	const struct get_request get = { .name = copy->request->source };
	bool is_part = copy->request->put.upload_id;
	struct byte_range range;
	int ret = is_part ? use_upload_checksum_kind(copy) : 0;

	if (!ret)
		ret = dir_get_object(&copy->root->storage, &get, &copy->source, copy->error);
	if (ret)
		return ret;
	ret = copy_resolve(copy->request, &copy->source->info, &range, copy->error);
	if (!ret) {
		dir_reader_set_range(copy->source, &range);
		ret = is_part ? make_part(copy, out) : make_object(copy, out);
	}
	temp_discard(&copy->file);
	copy->source->body.ops->close(&copy->source->body);
	return ret;
}

/*
 * If an object is replaced while it is being copied onto itself, the copy starts again from the new
 * version.
 */
int dir_copy(struct storage *storage, const struct copy_request *request, struct object_info *out,
	     struct s3_error *error)
{
	for (int i = 0; i < ATTEMPTS_MAX; i++) {
		struct copy_attempt copy = { .root = root_of(storage),
					     .request = request,
					     .error = error };
		int ret = attempt(&copy, out);

		if (!copy.lost_race)
			return ret;
		s3_error_clear(error);
	}
	return s3_error_set(error, S3_ERR_SLOW_DOWN, "the object keeps being replaced");
}
