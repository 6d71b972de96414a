#include "backend/dir/multipart/parts.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/xattr_record.h"
#include "backend/dir/multipart/in_place_file.h"
#include "base/parse.h"

/* The field of a part's xattr record that says where in the in-place file the part's data is. */
#define PART_IN_PLACE_RANGE "placed-at"

enum {
	PART_NAME_SIZE = 12
};

static const char *part_name(unsigned number, char name[PART_NAME_SIZE])
{
	snprintf(name, PART_NAME_SIZE, "%05u", number);
	return name;
}

/*
 * Derive a part's ETag from its checksum, or else from @origin, so that two attempts to upload the
 * same data get the same ETag. A slow first attempt can finish after the client's retry, and
 * replace the part. If the ETags differed, the one that the client got from the retry would then be
 * invalid.
 *
 * @origin is a string that identifies the data: either the source of a copy, or a range of the
 * in-place file, where no range is written twice. With neither a checksum nor an origin, the part
 * keeps the ETag that was derived from its file.
 */
static void set_stable_etag(struct object_info *info, const char *origin)
{
	uint8_t identity[sizeof(info->size) + CHECKSUM_MAX];

	if (info->checksum.kind) {
		memcpy(mempcpy(identity, &info->size, sizeof(info->size)), info->checksum.value,
		       CHECKSUM_MAX);
		record_etag(identity, sizeof(identity), info->etag);
	} else if (origin) {
		record_etag(origin, strlen(origin), info->etag);
	}
}

static int part_describe(int fd, const struct stat *st, struct stored_part *part)
{
	struct fields headers = { 0 };
	int ret = record_load_file(fd, st, &part->info, &headers);
	const char *place = fields_get(&headers, PART_IN_PLACE_RANGE);
	struct byte_range range = { .len = st->st_size };

	if (!ret && place)
		ret = record_parse_range(place, &range);
	else if (!ret && !st->st_size) /* an in-place part that lost its record looks empty */
		ret = record_check_stamp(fd, st);
	if (!ret) {
		part->in_place = place;
		part->offset = range.first;
		part->info.size = range.len;
		set_stable_etag(&part->info, place ?: fields_get(&headers, PART_ORIGIN));
	}
	fields_free(&headers);
	return ret;
}

int part_open(const struct stored_upload *upload, unsigned number, struct stored_part *out)
{
	char name[PART_NAME_SIZE];
	struct stat st;
	SCOPED_FD fd = fs_open_file(upload->dir, part_name(number, name), &st);
	int ret = fd < 0 ? fd : part_describe(fd, &st, out);

	if (ret || !out->in_place)
		return ret ?: fd_take(&fd);
	fd_close(&fd);
	fd = fs_open_file(upload->dir, IN_PLACE_FILE, &st);
	if (fd >= 0 && out->offset + out->info.size > (uint64_t)st.st_size)
		return -EBADMSG;
	return fd_take(&fd);
}

int part_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error)
{
	struct stored_upload upload;
	int ret = upload_open(root, &put->name, put->upload_id, 0, &upload, error);

	if (!ret && upload.scheme.kind && upload.scheme.kind != put->checksum_kind)
		ret = s3_error_set(error, S3_ERR_INVALID_REQUEST,
				   "each part of this upload needs %s",
				   checksum_info(upload.scheme.kind)->header);
	upload_close(&upload);
	return ret;
}

int part_reserve_in_place(struct served_root *root, const struct put_request *put)
{
	struct stored_upload upload;
	struct s3_error ignored; /* part_commit() will meet any error again, and report it */
	int fd = -1;

	if (!put->offset_hint.len)
		return -1;
	if (!upload_open(root, &put->name, put->upload_id, LOCK_SH, &upload, &ignored))
		fd = in_place_reserve(&upload, &put->offset_hint);
	upload_close(&upload);
	return MAX(fd, -1);
}

static int rename_into_upload(const struct stored_upload *upload, unsigned number,
			      struct temp_entry *file, struct object_info *out,
			      struct s3_error *error)
{
	char name[PART_NAME_SIZE];
	int ret = temp_move(file, upload->dir, part_name(number, name), 0);
	struct stored_part part;
	struct stat st;

	if (!ret && fstat(file->fd, &st))
		ret = err_negative(-errno);
	if (!ret)
		ret = part_describe(file->fd, &st, &part);
	if (ret)
		return s3_error_from_errno(error, ret, "cannot store the part");
	*out = part.info;
	return root_sync_change(upload->dir, error);
}

int part_commit(struct served_root *root, const struct put_request *put, struct temp_entry *file,
		const struct checksum_value *checksum, struct object_info *out,
		struct s3_error *error)
{
	const struct record_content content = { .headers = put->headers, .checksum = checksum };
	int ret = record_stamp_file(file->fd, &content);
	struct stored_upload upload;

	if (ret)
		return s3_error_from_errno(error, ret, "cannot store the part's checksum");
	if (fsync(file->fd))
		return s3_error_sys(error, "cannot sync the part");
	ret = upload_open(root, &put->name, put->upload_id, LOCK_SH, &upload, error);
	if (!ret)
		ret = rename_into_upload(&upload, put->part, file, out, error);
	upload_close(&upload);
	return ret;
}

int part_commit_in_place(struct served_root *root, const struct put_request *put, int in_place_fd,
			 struct temp_entry *file, const struct checksum_value *checksum,
			 struct object_info *out, struct s3_error *error)
{
	struct put_request with_range = *put;
	struct fields record = { 0 };
	int ret;

	if (fsync(in_place_fd))
		return s3_error_sys(error, "cannot sync the part");
	with_range.headers = &record;
	record_add_range(&record, PART_IN_PLACE_RANGE, &put->offset_hint);
	ret = fields_error(&record) ? s3_error_nomem(error)
				    : part_commit(root, &with_range, file, checksum, out, error);
	fields_free(&record);
	return ret;
}

static int count_part(void *ctx, int dir, const char *name, unsigned type)
{
	struct part_counts *counts = ctx;
	uint64_t number;

	if (!parse_u64(name, &number) && number <= PART_NUMBER_MAX) {
		counts->count++;
		counts->highest = MAX(counts->highest, number);
	}
	return 0;
}

int parts_count(const struct stored_upload *upload, struct part_counts *out)
{
	*out = (struct part_counts){ 0 };
	return fs_scan(upload->dir, count_part, out);
}

int dir_list_parts(struct storage *storage, const struct object_name *name, const char *id,
		   struct list_page *listing, struct s3_error *error)
{
	struct list_entry entry = { .name = name->key, .part = listing->after_part };
	struct stored_upload upload;
	int ret = upload_open(root_of(storage), name, id, LOCK_SH, &upload, error);
	struct part_counts counts = { 0 };

	if (!ret) {
		ret = parts_count(&upload, &counts);
		if (ret)
			ret = s3_error_from_errno(error, ret, "cannot list the parts");
	}
	while (!ret && !listing->truncated && entry.part++ < counts.highest) {
		struct stored_part part = { 0 };
		SCOPED_FD fd = part_open(&upload, entry.part, &part);

		entry.info = part.info;
		if (fd >= 0)
			list_page_add(listing, &entry);
		else if (fd != -ENOENT)
			ret = s3_error_from_errno(error, fd, "cannot open part %u", entry.part);
	}
	upload_close(&upload);
	return ret;
}
