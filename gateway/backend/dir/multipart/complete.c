#include "backend/dir/multipart/complete.h"

#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/object_commit.h"
#include "backend/dir/files/object_lookup.h"
#include "backend/dir/files/same_bytes.h"
#include "backend/dir/multipart/in_place_file.h"
#include "backend/dir/multipart/parts.h"

/* Totals over the parts that the client has listed. */
struct part_totals {
	uint64_t size;
	struct checksum_value checksum;
	char parts[HEX_SIZE(sizeof(uint64_t))]; /* a digest of their numbers and ETags, in hex */

	/*
	 * These count the parts whose data is in the upload's in-place file (in_place_file.h).
	 * @in_place are at the offset that they will have in the object, and @misplaced are at some
	 * other offset.
	 */
	unsigned in_place, misplaced;
};

/*
 * Compute a digest of the listed parts' numbers and ETags. It is stored with the object, so that a
 * retry of the same CompleteMultipartUpload can be recognized.
 */
static void digest_parts(const struct complete_request *complete, struct part_totals *totals)
{
	uint8_t value[CHECKSUM_MAX];
	struct checksum crc;

	checksum_start(&crc, CHECKSUM_CRC64NVME); /* a CRC cannot fail */
	for (size_t i = 0; i < complete->count; i++) {
		const struct completed_part *wanted = &complete->parts[i];

		checksum_update(&crc, &wanted->number, sizeof(wanted->number));
		checksum_update(&crc, wanted->etag, strlen(wanted->etag) + 1);
	}
	hex_encode(value, checksum_finish(&crc, value), totals->parts);
}

static int check_part(const struct stored_upload *upload, const struct completed_part *wanted,
		      bool is_last, struct stored_part *part, struct s3_error *error)
{
	SCOPED_FD fd = part_open(upload, wanted->number, part);
	const struct object_info *info = &part->info;

	if (fd == -ENOENT)
		return s3_error_set(error, S3_ERR_INVALID_PART, "there is no part %u",
				    wanted->number);
	if (fd < 0)
		return s3_error_from_errno(error, fd, "cannot open part %u", wanted->number);
	if (strcmp(wanted->etag, info->etag) != 0)
		return s3_error_set(error, S3_ERR_INVALID_PART, "part %u has another ETag",
				    wanted->number);
	if ((wanted->checksum.kind && !checksum_value_equal(&wanted->checksum, &info->checksum)) ||
	    (upload->scheme.kind && upload->scheme.kind != info->checksum.kind))
		return s3_error_set(error, S3_ERR_INVALID_PART, "part %u has another checksum",
				    wanted->number);
	if (!is_last && info->size < PART_SIZE_MIN)
		return s3_error_set(error, S3_ERR_ENTITY_TOO_SMALL,
				    "part %u is under 5 MiB, and is not the last", wanted->number);
	return 0;
}

static int check_parts(const struct stored_upload *upload, const struct complete_request *complete,
		       struct part_totals *totals, struct s3_error *error)
{
	bool has_checksum = upload->scheme.kind;
	struct checksum_combiner combiner;
	int ret = has_checksum ? checksum_combine_start(&combiner, &upload->scheme) : 0;

	if (ret)
		return s3_error_from_errno(error, ret, "cannot start the checksum");
	for (size_t i = 0; i < complete->count; i++) {
		struct stored_part part = { 0 };

		ret = check_part(upload, &complete->parts[i], i + 1 == complete->count, &part,
				 error);
		if (ret)
			break;
		if (part.in_place && part.offset == totals->size)
			totals->in_place++;
		else if (part.in_place)
			totals->misplaced++;
		totals->size += part.info.size;
		if (has_checksum)
			checksum_combine_part(&combiner, &part.info.checksum, part.info.size);
	}
	if (has_checksum)
		checksum_combine_finish(&combiner, &totals->checksum);
	return ret;
}

static int check_totals(const struct complete_request *complete, const struct part_totals *totals,
			struct s3_error *error)
{
	if (complete->size != SIZE_UNKNOWN && complete->size != totals->size)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST,
				    "the parts add up to %" PRIu64 " bytes, not %" PRIu64,
				    totals->size, complete->size);
	if (complete->checksum.kind && complete->checksum.kind != totals->checksum.kind)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST,
				    "the upload was not created for %s",
				    checksum_info(complete->checksum.kind)->name);
	if (complete->checksum.kind &&
	    !checksum_value_equal(&complete->checksum, &totals->checksum))
		return s3_error_set(error, S3_ERR_BAD_DIGEST, "the parts do not add up to %s",
				    checksum_info(complete->checksum.kind)->header);
	return 0;
}

/*
 * Whether the in-place file, into which parts were written directly, can be renamed to become the
 * object. CompleteMultipartUpload may still fail and be retried, so preparing the file must not
 * destroy the data of any part. The file is therefore not used if a part in it is not at its offset
 * in the object, or if the upload has parts that the client did not list.
 *
 * Parts that were stored in files of their own will be copied into the gaps in the in-place file.
 * If such a part was uploaded twice, its gap may hold the data of the first attempt. So the
 * upload's directory is synced first. Otherwise a power cut could bring back the first attempt's
 * part file, which would point to data that has been overwritten.
 */
static bool may_join_in_place(const struct stored_upload *upload,
			      const struct complete_request *complete,
			      const struct part_totals *totals)
{
	struct part_counts counts;

	return totals->in_place && !totals->misplaced && !parts_count(upload, &counts) &&
	       counts.count == complete->count &&
	       (totals->in_place == complete->count || !fsync(upload->dir));
}

/*
 * Called for each part. @from is the file that holds the part's data, @to is the file that will
 * become the object, and @range is where the data belongs in @to.
 */
typedef int (*part_visit_fn)(const struct stored_part *part, int from, int to,
			     const struct byte_range *range);

static int copy_part(const struct stored_part *part, int from, int to,
		     const struct byte_range *range)
{
	return fs_seek(to, range->first) ?: fs_append(to, from, part->offset, range->len);
}

/* Copy a part that has a file of its own into the in-place file. */
static int fill_gap(const struct stored_part *part, int from, int to,
		    const struct byte_range *range)
{
	return part->in_place ? 0 : copy_part(part, from, to, range);
}

/* Undo fill_gap(), to free the space. */
static int clear_gap(const struct stored_part *part, int from, int to,
		     const struct byte_range *range)
{
	if (!part->in_place)
		in_place_punch_hole(to, range);
	return 0;
}

static int visit_parts(const struct stored_upload *upload, const struct complete_request *complete,
		       part_visit_fn visit, int to)
{
	struct byte_range range = { 0 };
	int ret = 0;

	for (size_t i = 0; i < complete->count && !ret; i++, range.first += range.len) {
		struct stored_part part = { 0 };
		SCOPED_FD from = part_open(upload, complete->parts[i].number, &part);

		range.len = part.info.size;
		ret = from < 0 ? from : visit(&part, from, to, &range);
	}
	return ret;
}

/*
 * Commit @object, unless it @has_lost already. The comparison tells a client only what a GET would,
 * and the gateway's one key pair may read every object.
 */
static int commit_or_compare(struct served_root *root, const struct complete_request *complete,
			     const struct new_object *object, bool has_lost,
			     struct object_info *out, struct s3_error *error)
{
	const struct object_name *name = &complete->name;
	int ret = has_lost ? -ESTALE
			   : object_commit(root, name, &complete->conditions, object, out, error);
	struct object_info winner;

	if (ret == -ESTALE && complete->same_as &&
	    object_has_same_bytes(root, name, object->file->fd, object->content.checksum, &winner))
		stpcpy(complete->same_as, winner.etag);
	return ret;
}

/*
 * Build the object, in the in-place file if possible and otherwise in a new one, and commit it.
 * With @has_lost, @error holds a failed precondition, and the object is built only to be compared.
 */
static int join(const struct stored_upload *upload, const struct complete_request *complete,
		const struct part_totals *totals, bool has_lost, struct object_info *out,
		struct s3_error *error)
{
	struct temp_entry file;
	const struct new_object object = { &file,
					   { .headers = &upload->record,
					     .checksum = &totals->checksum,
					     .upload = upload->id,
					     .parts = totals->parts } };
	bool in_place =
		may_join_in_place(upload, complete, totals) && !in_place_take(upload, &file);
	int ret;

	if (in_place)
		ret = visit_parts(upload, complete, fill_gap, file.fd)
			      ?: fs_truncate(file.fd, totals->size);
	else
		ret = temp_create_file(upload->root, &file)
			      ?: visit_parts(upload, complete, copy_part, file.fd);
	if (ret)
		ret = has_lost ? -ESTALE : s3_error_from_errno(error, ret, "cannot join the parts");
	else
		ret = commit_or_compare(upload->root, complete, &object, has_lost, out, error);
	if (in_place && !temp_is_moved(&file))
		visit_parts(upload, complete, clear_gap, file.fd);
	if (in_place)
		in_place_release(upload, &file);
	else
		temp_discard(&file);
	return ret;
}

/*
 * Check the parts and join them into the object, unless this request is a retry and an earlier
 * attempt committed the object but failed to sync its directory. In that case only the sync is
 * repeated. The preconditions are not checked again, since they held when the object was committed.
 * Nor are the parts, since the file that held their data may now be the object.
 */
static int finish(const struct stored_upload *upload, const struct complete_request *complete,
		  struct object_info *out, struct s3_error *error)
{
	struct part_totals totals = { 0 };
	SCOPED_FD dir = -1;
	bool has_lost;
	int ret;

	digest_parts(complete, &totals);
	dir = object_find_completed(upload->root, &complete->name, upload->id, totals.parts, out);
	if (dir >= 0) {
		totals.size = out->size;
		totals.checksum = out->checksum;
		return check_totals(complete, &totals, error) ?: root_sync_change(dir, error);
	}
	ret = check_parts(upload, complete, &totals, error)
		      ?: check_totals(complete, &totals, error);
	if (!ret)
		ret = object_precheck(upload->root, &complete->name, &(struct fields){ 0 },
				      &complete->conditions, error);
	has_lost = ret == -ESTALE && complete->same_as;
	return ret && !has_lost ? ret : join(upload, complete, &totals, has_lost, out, error);
}

int dir_complete_upload(struct storage *storage, const struct complete_request *complete,
			struct object_info *out, struct s3_error *error)
{
	struct stored_upload upload;
	int ret = upload_open(root_of(storage), &complete->name, complete->upload_id, LOCK_EX,
			      &upload, error);

	if (!ret)
		ret = finish(&upload, complete, out, error);
	if (!ret)
		upload_discard(&upload);
	upload_close(&upload);
	return ret;
}
