/* The parts of an upload: storing them, listing them, and joining them into the object. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/parse.h"
#include "dir/object.h"
#include "dir/record.h"
#include "dir/upload.h"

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
 * after its own retry does not spoil the ETag that the client holds.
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

static int part_describe(int fd, const struct stat *st, struct object_info *info)
{
	struct fields headers = { 0 };
	int ret = record_load_file(fd, st, info, &headers);

	if (!ret)
		steady_etag(info, fields_get(&headers, PART_ORIGIN));
	fields_free(&headers);
	return ret;
}

/* Return: a descriptor or a negative errno. */
static int part_open(const struct upload *upload, unsigned number, struct object_info *info)
{
	char name[PART_NAME_SIZE];
	struct stat st;
	SCOPED_FD fd = fs_open_file(upload->dir, part_name(number, name), &st);

	if (fd < 0)
		return fd;
	return part_describe(fd, &st, info) ?: fd_take(&fd);
}

int part_precheck(struct root *root, const struct put_request *put, struct fault *fault)
{
	struct upload upload;
	int ret = upload_open(root, &put->name, put->upload_id, 0, &upload, fault);

	if (!ret && upload.plan.kind && upload.plan.kind != put->sum_kind)
		ret = fault_set(fault, FAULT_INVALID_REQUEST, "each part of this upload needs %s",
				checksum_info(upload.plan.kind)->header);
	upload_close(&upload);
	return ret;
}

static int part_place(const struct upload *upload, unsigned number, struct temp *file,
		      struct object_info *out, struct fault *fault)
{
	char name[PART_NAME_SIZE];
	int ret = temp_move(file, upload->dir, part_name(number, name), 0);
	struct stat st;

	if (!ret && fstat(file->fd, &st))
		ret = err_negative(-errno);
	if (!ret)
		ret = part_describe(file->fd, &st, out);
	return ret ? fault_errno(fault, ret, "cannot store the part")
		   : root_sync_change(upload->dir, fault);
}

int part_publish(struct root *root, const struct put_request *put, struct temp *file,
		 const struct sum *sum, struct object_info *out, struct fault *fault)
{
	const struct record_content content = { .headers = put->headers, .sum = sum };
	int ret = record_seal_file(file->fd, &content);
	struct upload upload;

	if (ret)
		return fault_errno(fault, ret, "cannot store the part's checksum");
	if (fsync(file->fd))
		return fault_sys(fault, "cannot sync the part");
	ret = upload_open(root, &put->name, put->upload_id, LOCK_SH, &upload, fault);
	if (!ret)
		ret = part_place(&upload, put->part, file, out, fault);
	upload_close(&upload);
	return ret;
}

static int note_highest(void *ctx, int dir, const char *name, unsigned type)
{
	unsigned *highest = ctx;
	uint64_t number;

	if (!parse_u64(name, &number) && number <= PART_NUMBER_MAX && number > *highest)
		*highest = number;
	return 0;
}

int dir_list_parts(struct backend *be, const struct object_name *name, const char *id,
		   struct listing *listing, struct fault *fault)
{
	struct list_entry entry = { .name = name->key, .part = listing->after_part };
	struct upload upload;
	int ret = upload_open(root_of(be), name, id, LOCK_SH, &upload, fault);
	unsigned highest = 0;

	if (!ret) {
		ret = fs_scan(upload.dir, note_highest, &highest);
		if (ret)
			ret = fault_errno(fault, ret, "cannot list the parts");
	}
	while (!ret && !listing->truncated && entry.part++ < highest) {
		SCOPED_FD fd = part_open(&upload, entry.part, &entry.info);

		if (fd >= 0)
			listing_offer(listing, &entry);
		else if (fd != -ENOENT)
			ret = fault_errno(fault, fd, "cannot open part %u", entry.part);
	}
	upload_close(&upload);
	return ret;
}

static int check_part(const struct upload *upload, const struct part_choice *choice, bool is_last,
		      struct object_info *info, struct fault *fault)
{
	SCOPED_FD fd = part_open(upload, choice->number, info);

	if (fd == -ENOENT)
		return fault_set(fault, FAULT_INVALID_PART, "there is no part %u", choice->number);
	if (fd < 0)
		return fault_errno(fault, fd, "cannot open part %u", choice->number);
	if (strcmp(choice->etag, info->etag) != 0)
		return fault_set(fault, FAULT_INVALID_PART, "part %u has another ETag",
				 choice->number);
	if ((choice->sum.kind && !sum_equal(&choice->sum, &info->sum)) ||
	    (upload->plan.kind && upload->plan.kind != info->sum.kind))
		return fault_set(fault, FAULT_INVALID_PART, "part %u has another checksum",
				 choice->number);
	if (!is_last && info->size < PART_SIZE_MIN)
		return fault_set(fault, FAULT_ENTITY_TOO_SMALL,
				 "part %u is under 5 MiB, and is not the last", choice->number);
	return 0;
}

/* Find the size and the checksum that the object will have. */
static int check_parts(const struct upload *upload, const struct complete_request *complete,
		       struct object_info *whole, struct fault *fault)
{
	bool summed = upload->plan.kind;
	struct sum_joiner joiner;
	int ret = summed ? sum_join_start(&joiner, &upload->plan) : 0;

	if (ret)
		return fault_errno(fault, ret, "cannot start the checksum");
	for (size_t i = 0; i < complete->count; i++) {
		struct object_info part = { 0 };

		ret = check_part(upload, &complete->parts[i], i + 1 == complete->count, &part,
				 fault);
		if (ret)
			break;
		whole->size += part.size;
		if (summed)
			sum_join(&joiner, &part.sum, part.size);
	}
	if (summed)
		sum_join_finish(&joiner, &whole->sum);
	return ret;
}

static int check_whole(const struct complete_request *complete, const struct object_info *whole,
		       struct fault *fault)
{
	if (complete->size != SIZE_UNKNOWN && complete->size != whole->size)
		return fault_set(fault, FAULT_INVALID_REQUEST,
				 "the parts add up to %" PRIu64 " bytes, not %" PRIu64, whole->size,
				 complete->size);
	if (complete->sum.kind && complete->sum.kind != whole->sum.kind)
		return fault_set(fault, FAULT_INVALID_REQUEST, "the upload was not created for %s",
				 checksum_info(complete->sum.kind)->name);
	if (complete->sum.kind && !sum_equal(&complete->sum, &whole->sum))
		return fault_set(fault, FAULT_BAD_DIGEST, "the parts do not add up to %s",
				 checksum_info(complete->sum.kind)->header);
	return 0;
}

static int append_part(const struct upload *upload, unsigned number, int to)
{
	struct object_info info = { 0 };
	SCOPED_FD fd = part_open(upload, number, &info);

	return fd < 0 ? fd : fs_append(to, fd, 0, info.size);
}

static int join(const struct upload *upload, const struct complete_request *complete,
		const struct sum *sum, struct object_info *out, struct fault *fault)
{
	struct temp temp;
	const struct new_object object = {
		&temp, { .headers = &upload->record, .sum = sum, .upload = upload->id }
	};
	int ret = temp_create_file(upload->root, &temp);

	for (size_t i = 0; i < complete->count && !ret; i++)
		ret = append_part(upload, complete->parts[i].number, temp.fd);
	if (ret)
		ret = fault_errno(fault, ret, "cannot join the parts");
	else
		ret = object_publish(upload->root, &complete->name, &complete->conditions, &object,
				     out, fault);
	temp_discard(&temp);
	return ret;
}

int dir_complete_upload(struct backend *be, const struct complete_request *complete,
			struct object_info *out, struct fault *fault)
{
	struct object_info whole = { 0 };
	struct root *root = root_of(be);
	struct upload upload;
	int ret = upload_open(root, &complete->name, complete->upload_id, LOCK_EX, &upload, fault);

	if (!ret)
		ret = check_parts(&upload, complete, &whole, fault);
	if (!ret)
		ret = check_whole(complete, &whole, fault);
	if (!ret)
		ret = object_precheck(root, &complete->name, &(struct fields){ 0 },
				      &complete->conditions, fault);
	if (!ret)
		ret = join(&upload, complete, &whole.sum, out, fault);
	if (!ret)
		upload_retire(&upload);
	upload_close(&upload);
	return ret;
}
