/* Completing an upload: checking the chosen parts, and joining them into the object. */
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/object_commit.h"
#include "backend/dir/multipart/in_place_file.h"
#include "backend/dir/multipart/parts.h"

/* What the chosen parts come to. */
struct whole {
	uint64_t size;
	struct sum sum;
	char parts[HEX_SIZE(sizeof(uint64_t))]; /* a digest of their numbers and ETags */
	unsigned in_place, misplaced;		/* of the parts in the assembly */
};

static void digest_parts(const struct complete_request *complete, struct whole *whole)
{
	uint8_t value[CHECKSUM_MAX];
	struct checksum crc;

	checksum_start(&crc, CHECKSUM_CRC64NVME); /* a CRC cannot fail */
	for (size_t i = 0; i < complete->count; i++) {
		const struct part_choice *choice = &complete->parts[i];

		checksum_update(&crc, &choice->number, sizeof(choice->number));
		checksum_update(&crc, choice->etag, strlen(choice->etag) + 1);
	}
	hex_encode(value, checksum_finish(&crc, value), whole->parts);
}

static int check_part(const struct upload *upload, const struct part_choice *choice, bool is_last,
		      struct part *part, struct s3_error *error)
{
	SCOPED_FD fd = part_open(upload, choice->number, part);
	const struct object_info *info = &part->info;

	if (fd == -ENOENT)
		return s3_error_set(error, S3_ERR_INVALID_PART, "there is no part %u",
				    choice->number);
	if (fd < 0)
		return s3_error_from_errno(error, fd, "cannot open part %u", choice->number);
	if (strcmp(choice->etag, info->etag) != 0)
		return s3_error_set(error, S3_ERR_INVALID_PART, "part %u has another ETag",
				    choice->number);
	if ((choice->sum.kind && !sum_equal(&choice->sum, &info->sum)) ||
	    (upload->plan.kind && upload->plan.kind != info->sum.kind))
		return s3_error_set(error, S3_ERR_INVALID_PART, "part %u has another checksum",
				    choice->number);
	if (!is_last && info->size < PART_SIZE_MIN)
		return s3_error_set(error, S3_ERR_ENTITY_TOO_SMALL,
				    "part %u is under 5 MiB, and is not the last", choice->number);
	return 0;
}

static int check_parts(const struct upload *upload, const struct complete_request *complete,
		       struct whole *whole, struct s3_error *error)
{
	bool summed = upload->plan.kind;
	struct sum_joiner joiner;
	int ret = summed ? sum_join_start(&joiner, &upload->plan) : 0;

	if (ret)
		return s3_error_from_errno(error, ret, "cannot start the checksum");
	for (size_t i = 0; i < complete->count; i++) {
		struct part part = { 0 };

		ret = check_part(upload, &complete->parts[i], i + 1 == complete->count, &part,
				 error);
		if (ret)
			break;
		if (part.placed && part.offset == whole->size)
			whole->in_place++;
		else if (part.placed)
			whole->misplaced++;
		whole->size += part.info.size;
		if (summed)
			sum_join(&joiner, &part.info.sum, part.info.size);
	}
	if (summed)
		sum_join_finish(&joiner, &whole->sum);
	return ret;
}

static int check_whole(const struct complete_request *complete, const struct whole *whole,
		       struct s3_error *error)
{
	if (complete->size != SIZE_UNKNOWN && complete->size != whole->size)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST,
				    "the parts add up to %" PRIu64 " bytes, not %" PRIu64,
				    whole->size, complete->size);
	if (complete->sum.kind && complete->sum.kind != whole->sum.kind)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST,
				    "the upload was not created for %s",
				    checksum_info(complete->sum.kind)->name);
	if (complete->sum.kind && !sum_equal(&complete->sum, &whole->sum))
		return s3_error_set(error, S3_ERR_BAD_DIGEST, "the parts do not add up to %s",
				    checksum_info(complete->sum.kind)->header);
	return 0;
}

/*
 * The assembly becomes the object only if that costs no part its bytes, for this may yet fail. A
 * gap may hold those of a part that was replaced, which a power cut must not bring back once it is
 * filled.
 */
static bool may_join_in_place(const struct upload *upload, const struct complete_request *complete,
			      const struct whole *whole)
{
	struct part_census census;

	return whole->in_place && !whole->misplaced && !parts_count(upload, &census) &&
	       census.count == complete->count &&
	       (whole->in_place == complete->count || !fsync(upload->dir));
}

/* Called with the file that has a part's bytes, and the range that they take in the object. */
typedef int (*part_visit_fn)(const struct part *part, int from, int to,
			     const struct byte_range *range);

static int copy_part(const struct part *part, int from, int to, const struct byte_range *range)
{
	return fs_seek(to, range->first) ?: fs_append(to, from, part->offset, range->len);
}

static int fill_gap(const struct part *part, int from, int to, const struct byte_range *range)
{
	return part->placed ? 0 : copy_part(part, from, to, range);
}

static int clear_gap(const struct part *part, int from, int to, const struct byte_range *range)
{
	if (!part->placed)
		assembly_vacate(to, range);
	return 0;
}

static int visit_parts(const struct upload *upload, const struct complete_request *complete,
		       part_visit_fn visit, int to)
{
	struct byte_range range = { 0 };
	int ret = 0;

	for (size_t i = 0; i < complete->count && !ret; i++, range.first += range.len) {
		struct part part = { 0 };
		SCOPED_FD from = part_open(upload, complete->parts[i].number, &part);

		range.len = part.info.size;
		ret = from < 0 ? from : visit(&part, from, to, &range);
	}
	return ret;
}

static int join(const struct upload *upload, const struct complete_request *complete,
		const struct whole *whole, struct object_info *out, struct s3_error *error)
{
	struct temp file;
	const struct new_object object = { &file,
					   { .headers = &upload->record,
					     .sum = &whole->sum,
					     .upload = upload->id,
					     .parts = whole->parts } };
	bool in_place =
		may_join_in_place(upload, complete, whole) && !assembly_seize(upload, &file);
	int ret;

	if (in_place)
		ret = visit_parts(upload, complete, fill_gap, file.fd)
			      ?: fs_truncate(file.fd, whole->size);
	else
		ret = temp_create_file(upload->root, &file)
			      ?: visit_parts(upload, complete, copy_part, file.fd);
	if (ret)
		ret = s3_error_from_errno(error, ret, "cannot join the parts");
	else
		ret = object_publish(upload->root, &complete->name, &complete->conditions, &object,
				     out, error);
	if (in_place && !temp_is_moved(&file))
		visit_parts(upload, complete, clear_gap, file.fd);
	if (in_place)
		assembly_release(upload, &file);
	else
		temp_discard(&file);
	return ret;
}

/*
 * An earlier attempt may have published the object and then failed to sync its name. Then only that
 * is left to do: the conditions were met at the time, and the parts may have left with the
 * assembly.
 */
static int finish(const struct upload *upload, const struct complete_request *complete,
		  struct object_info *out, struct s3_error *error)
{
	struct whole whole = { 0 };
	SCOPED_FD dir = -1;
	int ret;

	digest_parts(complete, &whole);
	dir = object_find_joined(upload->root, &complete->name, upload->id, whole.parts, out);
	if (dir >= 0) {
		whole.size = out->size;
		whole.sum = out->sum;
		return check_whole(complete, &whole, error) ?: root_sync_change(dir, error);
	}
	ret = check_parts(upload, complete, &whole, error) ?: check_whole(complete, &whole, error);
	if (!ret)
		ret = object_precheck(upload->root, &complete->name, &(struct fields){ 0 },
				      &complete->conditions, error);
	return ret ?: join(upload, complete, &whole, out, error);
}

int dir_complete_upload(struct backend *be, const struct complete_request *complete,
			struct object_info *out, struct s3_error *error)
{
	struct upload upload;
	int ret = upload_open(root_of(be), &complete->name, complete->upload_id, LOCK_EX, &upload,
			      error);

	if (!ret)
		ret = finish(&upload, complete, out, error);
	if (!ret)
		upload_retire(&upload);
	upload_close(&upload);
	return ret;
}
