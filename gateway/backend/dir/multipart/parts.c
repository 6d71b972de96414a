#include "backend/dir/multipart/parts.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/xattr_record.h"
#include "backend/dir/multipart/in_place_file.h"
#include "base/parse.h"

#define PART_PLACE "placed-at" /* in a record: its range of the assembly */

enum {
	PART_NAME_SIZE = 12
};

static const char *part_name(unsigned number, char name[PART_NAME_SIZE])
{
	snprintf(name, PART_NAME_SIZE, "%05u", number);
	return name;
}

/*
 * Where there is a checksum or an origin, the ETag comes from it. Then a first attempt that arrives
 * after its own retry does not spoil the ETag that the client holds. A range of the assembly is as
 * good as an origin, since it is written once.
 */
static void steady_etag(struct object_info *info, const char *origin)
{
	uint8_t identity[sizeof(info->size) + CHECKSUM_MAX];

	if (info->sum.kind) {
		memcpy(mempcpy(identity, &info->size, sizeof(info->size)), info->sum.value,
		       CHECKSUM_MAX);
		record_etag(identity, sizeof(identity), info->etag);
	} else if (origin) {
		record_etag(origin, strlen(origin), info->etag);
	}
}

static int part_describe(int fd, const struct stat *st, struct part *part)
{
	struct fields headers = { 0 };
	int ret = record_load_file(fd, st, &part->info, &headers);
	const char *place = fields_get(&headers, PART_PLACE);
	struct byte_range range = { .len = st->st_size };

	if (!ret && place)
		ret = record_parse_range(place, &range);
	else if (!ret && !st->st_size) /* it may be a placed part that has lost its record */
		ret = record_check_seal(fd, st);
	if (!ret) {
		part->placed = place;
		part->offset = range.first;
		part->info.size = range.len;
		steady_etag(&part->info, place ?: fields_get(&headers, PART_ORIGIN));
	}
	fields_free(&headers);
	return ret;
}

int part_open(const struct upload *upload, unsigned number, struct part *out)
{
	char name[PART_NAME_SIZE];
	struct stat st;
	SCOPED_FD fd = fs_open_file(upload->dir, part_name(number, name), &st);
	int ret = fd < 0 ? fd : part_describe(fd, &st, out);

	if (ret || !out->placed)
		return ret ?: fd_take(&fd);
	fd_close(&fd);
	fd = fs_open_file(upload->dir, ASSEMBLY_FILE, &st);
	if (fd >= 0 && out->offset + out->info.size > (uint64_t)st.st_size)
		return -EBADMSG;
	return fd_take(&fd);
}

int part_precheck(struct root *root, const struct put_request *put, struct s3_error *error)
{
	struct upload upload;
	int ret = upload_open(root, &put->name, put->upload_id, 0, &upload, error);

	if (!ret && upload.plan.kind && upload.plan.kind != put->sum_kind)
		ret = s3_error_set(error, S3_ERR_INVALID_REQUEST,
				   "each part of this upload needs %s",
				   checksum_info(upload.plan.kind)->header);
	upload_close(&upload);
	return ret;
}

int part_claim(struct root *root, const struct put_request *put)
{
	struct upload upload;
	struct s3_error ignored; /* the commit meets it again */
	int fd = -1;

	if (!put->place.len)
		return -1;
	if (!upload_open(root, &put->name, put->upload_id, LOCK_SH, &upload, &ignored))
		fd = assembly_claim(&upload, &put->place);
	upload_close(&upload);
	return MAX(fd, -1);
}

static int part_enter(const struct upload *upload, unsigned number, struct temp *file,
		      struct object_info *out, struct s3_error *error)
{
	char name[PART_NAME_SIZE];
	int ret = temp_move(file, upload->dir, part_name(number, name), 0);
	struct part part;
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

int part_publish(struct root *root, const struct put_request *put, struct temp *file,
		 const struct sum *sum, struct object_info *out, struct s3_error *error)
{
	const struct record_content content = { .headers = put->headers, .sum = sum };
	int ret = record_seal_file(file->fd, &content);
	struct upload upload;

	if (ret)
		return s3_error_from_errno(error, ret, "cannot store the part's checksum");
	if (fsync(file->fd))
		return s3_error_sys(error, "cannot sync the part");
	ret = upload_open(root, &put->name, put->upload_id, LOCK_SH, &upload, error);
	if (!ret)
		ret = part_enter(&upload, put->part, file, out, error);
	upload_close(&upload);
	return ret;
}

int part_publish_placed(struct root *root, const struct put_request *put, int claimed,
			struct temp *file, const struct sum *sum, struct object_info *out,
			struct s3_error *error)
{
	struct put_request placed = *put;
	struct fields record = { 0 };
	int ret;

	if (fsync(claimed))
		return s3_error_sys(error, "cannot sync the part");
	placed.headers = &record;
	record_add_range(&record, PART_PLACE, &put->place);
	ret = fields_error(&record) ? s3_error_nomem(error)
				    : part_publish(root, &placed, file, sum, out, error);
	fields_free(&record);
	return ret;
}

static int count_part(void *ctx, int dir, const char *name, unsigned type)
{
	struct part_census *census = ctx;
	uint64_t number;

	if (!parse_u64(name, &number) && number <= PART_NUMBER_MAX) {
		census->count++;
		census->highest = MAX(census->highest, number);
	}
	return 0;
}

int parts_count(const struct upload *upload, struct part_census *out)
{
	*out = (struct part_census){ 0 };
	return fs_scan(upload->dir, count_part, out);
}

int dir_list_parts(struct backend *be, const struct object_name *name, const char *id,
		   struct listing *listing, struct s3_error *error)
{
	struct list_entry entry = { .name = name->key, .part = listing->after_part };
	struct upload upload;
	int ret = upload_open(root_of(be), name, id, LOCK_SH, &upload, error);
	struct part_census census = { 0 };

	if (!ret) {
		ret = parts_count(&upload, &census);
		if (ret)
			ret = s3_error_from_errno(error, ret, "cannot list the parts");
	}
	while (!ret && !listing->truncated && entry.part++ < census.highest) {
		struct part part = { 0 };
		SCOPED_FD fd = part_open(&upload, entry.part, &part);

		entry.info = part.info;
		if (fd >= 0)
			listing_offer(listing, &entry);
		else if (fd != -ENOENT)
			ret = s3_error_from_errno(error, fd, "cannot open part %u", entry.part);
	}
	upload_close(&upload);
	return ret;
}
