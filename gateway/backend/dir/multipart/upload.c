#include "backend/dir/multipart/upload.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_commit.h"
#include "backend/dir/files/top_k.h"
#include "backend/dir/multipart/in_place_file.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/parse.h"

#define RECORD_FILE "upload"

/*
 * An upload id is 32 hex digits: the time of creation in nanoseconds, so that ids sort by age, and
 * then 64 random bits.
 */
enum {
	TIME_DIGITS = 16,
	ID_DIGITS = 32,
};

struct upload_scan {
	struct served_root *root;
	const char *bucket;
	const struct list_page *listing;
	struct top_k found;
};

static void make_id(char id[UPLOAD_ID_SIZE])
{
	struct timespec now;
	uint64_t words[2];

	clock_gettime(CLOCK_REALTIME, &now);
	words[0] = htobe64(now.tv_sec * SEC + now.tv_nsec);
	random_bytes(&words[1], sizeof(words[1]));
	hex_encode(words, sizeof(words), id);
}

static bool id_valid(const char *id)
{
	return strspn(id, "0123456789abcdef") == ID_DIGITS && !id[ID_DIGITS];
}

static time_t id_time(const char *id)
{
	uint64_t time = 0;

	parse_digits(id, TIME_DIGITS, 16, &time);
	return time / SEC;
}

static int read_record(struct stored_upload *upload)
{
	char text[RECORD_MAX + 4 * KEY_MAX];
	struct stat st;
	SCOPED_FD fd = fs_open_file(upload->dir, RECORD_FILE, &st);
	const char *algorithm, *type;
	ssize_t len;
	int ret;

	if (fd < 0)
		return fd;
	len = read(fd, text, sizeof(text));
	ret = len < 0 ? -errno : record_parse(text, len, &upload->record);
	if (!ret)
		ret = record_take_name(&upload->record, &upload->name);
	if (ret)
		return ret;
	algorithm = fields_get(&upload->record, "@algorithm");
	type = fields_get(&upload->record, "@type");
	if (algorithm && type)
		upload->scheme =
			(struct checksum_scheme){ checksum_by_name(algorithm),
						  strcmp(type, checksum_type_name(true)) == 0 };
	return 0;
}

int upload_load(struct served_root *root, const char *id, int lock, struct stored_upload *upload)
{
	*upload = (struct stored_upload){ .root = root, .id = id };
	upload->dir = id_valid(id) ? fs_open_dir(root->uploads, id) : -ENOENT;
	if (upload->dir < 0)
		return upload->dir;
	if (lock && flock(upload->dir, lock))
		return err_negative(-errno);
	return read_record(upload);
}

static bool is_in(const struct stored_upload *upload, const char *bucket)
{
	return strcmp(upload->name.bucket, bucket) == 0;
}

int upload_open(struct served_root *root, const struct object_name *name, const char *id, int lock,
		struct stored_upload *upload, struct s3_error *error)
{
	int ret = upload_load(root, id, lock, upload);

	if (ret && !fs_absent(ret))
		return s3_error_from_errno(error, ret, "cannot open the upload");
	if (ret || !is_in(upload, name->bucket) || strcmp(upload->name.key, name->key) != 0)
		return s3_error_set(error, S3_ERR_NO_SUCH_UPLOAD,
				    "this key has no such upload; it may be completed or aborted");
	return 0;
}

void upload_close(struct stored_upload *upload)
{
	fields_free(&upload->record);
	fd_close(&upload->dir);
}

void upload_remove_directory(struct stored_upload *upload)
{
	int ret = fs_clear(upload->dir);

	if (!ret && unlinkat(upload->root->uploads, upload->id, AT_REMOVEDIR))
		ret = -errno;
	if (ret && !fs_absent(ret))
		log_warn("cannot remove the parts of the upload %s: %s", upload->id,
			 strerror(-ret));
}

/*
 * End the upload by unlinking its record file, and then remove its parts. The parts are removed
 * even if syncing the unlink fails: the cause may be a full disk, and removing them frees space.
 */
static int upload_remove(struct stored_upload *upload, struct s3_error *error)
{
	int ret;

	if (unlinkat(upload->dir, RECORD_FILE, 0))
		return errno == ENOENT ? 0 : s3_error_sys(error, "cannot remove the upload");
	ret = root_sync_change(upload->dir, error);
	upload_remove_directory(upload);
	return ret;
}

void upload_discard(struct stored_upload *upload)
{
	struct s3_error error;

	if (upload_remove(upload, &error))
		log_warn("retiring the upload %s: %s", upload->id, error.message.msg);
}

static int write_record(int dir, const struct object_name *name, const struct fields *headers,
			const struct checksum_scheme *scheme)
{
	SCOPED_FD fd = openat(dir, RECORD_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct strbuf text = { 0 };
	struct fields record = { 0 };
	int ret;

	if (fd < 0)
		return -errno;
	record_add_name(&record, name);
	if (scheme->kind) {
		fields_add(&record, "@algorithm", checksum_info(scheme->kind)->name);
		fields_add(&record, "@type", checksum_type_name(scheme->composite));
	}
	record_copy_headers(&record, headers);
	record_format(&record, &text);
	ret = text.failed ? -ENOMEM : fs_write(fd, text.data, text.len);
	if (!ret && fsync(fd))
		ret = -errno;
	strbuf_free(&text);
	fields_free(&record);
	return ret;
}

int dir_create_upload(struct storage *storage, const struct object_name *name,
		      const struct fields *headers, const struct checksum_scheme *scheme,
		      char id[UPLOAD_ID_SIZE], struct s3_error *error)
{
	struct served_root *root = root_of(storage);
	struct temp_entry temp;
	int ret = object_precheck(root, name, headers, &(struct conditional_headers){ 0 }, error);

	if (ret)
		return ret;
	if (!*path_leaf(name->key))
		return s3_error_set(
			error, S3_ERR_INVALID_ARGUMENT,
			"a key that ends in a slash is a directory, and can have no parts");
	make_id(id);
	ret = temp_create_dir(root, &temp);
	if (!ret)
		ret = write_record(temp.fd, name, headers, scheme) ?: in_place_create(temp.fd);
	if (!ret)
		ret = fsync(temp.fd) ? -errno : temp_move(&temp, root->uploads, id, 0);
	if (!ret && fsync(root->uploads)) {
		ret = -errno;
		/* The client will never learn the id, so it could not abort the upload. */
		upload_remove_directory(&(struct stored_upload){ root, id, .dir = temp.fd });
	}
	temp_discard(&temp);
	return ret ? s3_error_from_errno(error, ret, "cannot create the upload") : 0;
}

int dir_abort_upload(struct storage *storage, const struct object_name *name, const char *id,
		     struct s3_error *error)
{
	struct stored_upload upload;
	int ret = upload_open(root_of(storage), name, id, LOCK_EX, &upload, error);

	if (!ret)
		ret = upload_remove(&upload, error);
	upload_close(&upload);
	return ret;
}

/*
 * Turn @ret, the result for the upload @id, into a result for fs_scan(). An upload that has just
 * been removed, or whose record is damaged, is skipped and does not end the scan.
 */
static int scan_result(const char *id, int ret)
{
	if (ret == -EBADMSG)
		log_warn("passing over the upload %s, whose record is damaged", id);
	return fs_absent(ret) || ret == -EBADMSG ? 0 : ret;
}

static int abort_one(void *ctx, int dir, const char *id, unsigned type)
{
	struct upload_scan *scan = ctx;
	struct stored_upload upload;
	int ret = upload_load(scan->root, id, 0, &upload);

	if (!ret && is_in(&upload, scan->bucket)) {
		ret = flock(upload.dir, LOCK_EX) ? -errno : 0;
		if (!ret)
			upload_discard(&upload);
	}
	upload_close(&upload);
	return scan_result(id, ret);
}

void uploads_abort_all(struct served_root *root, const char *bucket)
{
	int ret =
		fs_scan(root->uploads, abort_one, &(struct upload_scan){ root, .bucket = bucket });

	if (ret)
		log_warn("cannot abort the uploads of %s: %s", bucket, strerror(-ret));
}

/*
 * Whether the upload belongs in @listing: @key has the requested prefix, and @key and @id sort
 * after the position at which the page starts.
 */
static bool is_wanted(const struct list_page *listing, const char *key, const char *id)
{
	int order = strcmp(key, listing->after);

	if (!order && *listing->after_id)
		order = strcmp(id, listing->after_id);
	return order > 0 && skip_prefix(key, listing->prefix);
}

static int collect_upload(void *ctx, int dir, const char *id, unsigned type)
{
	struct upload_scan *scan = ctx;
	struct stored_upload upload;
	int ret = upload_load(scan->root, id, 0, &upload);
	const char *key = upload.name.key;

	if (!ret && is_in(&upload, scan->bucket) && is_wanted(scan->listing, key, id))
		ret = top_k_add(&scan->found, key, id);
	upload_close(&upload);
	return scan_result(id, ret);
}

int dir_list_uploads(struct storage *storage, const char *bucket, struct list_page *listing,
		     struct s3_error *error)
{
	struct upload_scan scan = {
		root_of(storage), bucket, listing, { .limit = listing->remaining + 1 }
	};
	int bucket_dir = bucket_open(scan.root, bucket, error);
	int ret;

	if (bucket_dir < 0)
		return bucket_dir;
	close(bucket_dir); /* it only has to exist */
	ret = fs_scan(scan.root->uploads, collect_upload, &scan);
	top_k_sort(&scan.found);
	for (size_t i = 0; i < scan.found.count && !ret; i++) {
		const struct top_k_item *item = &scan.found.items[i];

		list_page_add(listing,
			      &(struct list_entry){ .name = item->name,
						    .upload_id = item->tiebreak,
						    .info.mtime = id_time(item->tiebreak) });
	}
	top_k_free(&scan.found);
	return ret ? s3_error_from_errno(error, ret, "cannot list the uploads") : 0;
}
