#include "backend/dir/files/xattr_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/parse.h"

#define FIRST_LINE "s3rdma 1\n"
#define MODIFIED_MAX 253402300799 /* the end of the year 9999 */

enum {
	STAMP_SIZE = 64,

	/*
	 * The most bytes that a record needs besides the object's headers: for FIRST_LINE, the
	 * file's size and mtime, a checksum, and either an ETag and a time, or a multipart upload's
	 * id and the digest of its parts. A rename adds more, and is refused if that does not fit.
	 */
	OWN_FIELDS_MAX = 200,
};

void record_format(const struct fields *record, struct strbuf *out)
{
	strbuf_puts(out, FIRST_LINE);
	for (size_t i = 0; i < record->count; i++)
		strbuf_printf(out, "%s:%s\n", record->items[i].name, record->items[i].value);
	out->failed |= record->failed;
}

/*
 * Any field of a record may end up in a reply to a client. One malformed value could make a whole
 * listing unparsable.
 */
static bool field_is_valid(const struct field *field)
{
	size_t len = strlen(field->value);

	if (strcasecmp(field->name, "@etag") == 0)
		return len && len < ETAG_SIZE && strspn(field->value, "0123456789abcdef-") == len;
	if (strcasecmp(field->name, STORAGE_CLASS_HEADER) == 0)
		return storage_class_valid(field->value);
	return header_is_safe_to_send(field);
}

int record_parse(const char *text, size_t len, struct fields *out)
{
	const char *end = text + len;

	if (len < strlen(FIRST_LINE) || memcmp(text, FIRST_LINE, strlen(FIRST_LINE)) != 0)
		return -EBADMSG;
	for (text += strlen(FIRST_LINE); text < end;) {
		const char *newline = memchr(text, '\n', end - text);
		const char *colon = newline ? memchr(text, ':', newline - text) : NULL;

		if (!colon || memchr(text, '\0', newline - text))
			return -EBADMSG;
		fields_addn(out, text, colon - text, colon + 1, newline - colon - 1);
		text = newline + 1;
	}
	for (size_t i = 0; i < out->count; i++)
		if (!field_is_valid(&out->items[i]))
			return -EBADMSG;
	return fields_error(out);
}

bool record_fits(const struct fields *headers)
{
	size_t len = OWN_FIELDS_MAX;

	for (size_t i = 0; i < headers->count; i++)
		len += strlen(headers->items[i].name) + strlen(headers->items[i].value) + 2;
	return len <= RECORD_MAX;
}

void record_copy_headers(struct fields *to, const struct fields *from)
{
	for (size_t i = 0; to && from && i < from->count; i++)
		if (from->items[i].name[0] != '@')
			fields_add(to, from->items[i].name, from->items[i].value);
}

void record_add_range(struct fields *record, const char *name, const struct byte_range *range)
{
	fields_addf(record, name, "%" PRIu64 " %" PRIu64, range->first, range->len);
}

int record_parse_range(const char *text, struct byte_range *out)
{
	const char *space = strchr(text, ' ');

	*out = (struct byte_range){ 0 };
	if (!space || parse_digits(text, space - text, 10, &out->first) ||
	    parse_u64(space + 1, &out->len))
		return -EBADMSG;
	return out->first <= OBJECT_SIZE_MAX && out->len <= OBJECT_SIZE_MAX - out->first ? 0
											 : -EBADMSG;
}

int record_load(int fd, struct fields *record)
{
	char text[RECORD_MAX];
	ssize_t len = fgetxattr(fd, RECORD_XATTR, text, sizeof(text));

	if (len >= 0)
		return record_parse(text, len, record);
	if (errno == ENODATA || errno == EOPNOTSUPP)
		return 0;
	return errno == ERANGE ? -EBADMSG : -errno;
}

int record_save(int fd, const struct fields *record)
{
	struct strbuf text = { 0 };
	int ret;

	record_format(record, &text);
	ret = text.len > RECORD_MAX ? -E2BIG : strbuf_error(&text);
	if (!ret && fsetxattr(fd, RECORD_XATTR, text.data, text.len, 0))
		ret = -errno;
	strbuf_free(&text);
	return ret;
}

/* Save a record that consists of the field @name, with @value, followed by @content. */
static int store(int fd, const char *name, const char *value, const struct record_content *content)
{
	const struct checksum_value *checksum = content->checksum;
	struct fields record = { 0 };
	int ret;

	fields_add(&record, name, value);
	if (checksum && checksum->kind) {
		char checksum_text[CHECKSUM_VALUE_TEXT_SIZE];

		checksum_value_format(checksum, checksum_text);
		fields_add(&record, "@algorithm", checksum_info(checksum->kind)->name);
		fields_add(&record, "@checksum", checksum_text);
	}
	if (content->etag)
		fields_add(&record, "@etag", content->etag);
	if (content->upload)
		fields_add(&record, "@upload", content->upload);
	if (content->parts)
		fields_add(&record, "@parts", content->parts);
	if (content->modified > 0)
		fields_addf(&record, "@modified", "%jd", (intmax_t)content->modified);
	if (content->rename)
		fields_add(&record, "@rename", content->rename);
	if (content->former_name) {
		char digest[ETAG_SIZE];

		record_etag(content->former_name, strlen(content->former_name), digest);
		fields_add(&record, "@former-name", digest);
		fields_add(&record, "@former-type", content->former_type);
	}
	record_copy_headers(&record, content->headers);
	ret = record_save(fd, &record);
	fields_free(&record);
	return ret;
}

/* Copy what @record says of the object to @info, and its headers to @headers. */
static int unpack(const struct fields *record, struct object_info *info, struct fields *headers)
{
	const char *algorithm = fields_get(record, "@algorithm");
	const char *text = fields_get(record, "@checksum");
	const char *etag = fields_get(record, "@etag");
	uint64_t modified;

	if (!parse_u64(fields_get(record, "@modified") ?: "", &modified) &&
	    modified <= MODIFIED_MAX)
		info->mtime = modified;
	if (etag)
		snprintf(info->etag, sizeof(info->etag), "%s", etag);
	snprintf(info->storage_class, sizeof(info->storage_class), "%s",
		 fields_get(record, STORAGE_CLASS_HEADER) ?: "");
	if (algorithm && text) {
		enum checksum_kind kind = checksum_by_name(algorithm);

		if (!kind || checksum_value_parse(kind, text, &info->checksum))
			return -EBADMSG;
	}
	record_copy_headers(headers, record);
	return headers ? fields_error(headers) : 0;
}

static void format_stamp(const struct stat *st, char out[STAMP_SIZE])
{
	snprintf(out, STAMP_SIZE, "%jd %jd.%09ld", (intmax_t)st->st_size,
		 (intmax_t)st->st_mtim.tv_sec, st->st_mtim.tv_nsec);
}

int record_stamp_file(int fd, const struct record_content *content)
{
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT } };
	char stamp[STAMP_SIZE];
	struct stat st;

	/*
	 * Set the mtime from the precise clock. The kernel's own timestamps advance only once per
	 * tick, so an edit by another program right after our last write could otherwise leave the
	 * mtime unchanged and go unnoticed.
	 */
	clock_gettime(CLOCK_REALTIME, &times[1]);
	if (futimens(fd, times) || fstat(fd, &st))
		return -errno;
	format_stamp(&st, stamp);
	return store(fd, "@stamp", stamp, content);
}

int record_restamp_file(int fd, const struct stat *st, const struct record_content *content)
{
	char stamp[STAMP_SIZE];

	if (st->st_nlink > 1)
		return -EMLINK;
	format_stamp(st, stamp);
	return store(fd, "@stamp", stamp, content);
}

bool record_is_out_of_reach(int errnum)
{
	return errnum == -EMLINK || errnum == -EACCES || errnum == -EPERM ||
	       errnum == -EOPNOTSUPP || errnum == -E2BIG;
}

static bool is_current(const struct fields *record, const struct stat *st)
{
	char stamp[STAMP_SIZE];

	format_stamp(st, stamp);
	return strcmp(fields_get(record, "@stamp") ?: "", stamp) == 0;
}

int record_check_stamp(int fd, const struct stat *st)
{
	struct fields record = { 0 };
	int ret = record_load(fd, &record) ?: is_current(&record, st) ? 0 : -ENOENT;

	fields_free(&record);
	return ret;
}

int record_set_rename(int dir, const char *id)
{
	struct fields record = { 0 };
	int ret = record_load(dir, &record);

	fields_set(&record, "@rename", id);
	ret = ret ?: record_save(dir, &record);
	fields_free(&record);
	return ret;
}

bool record_has_rename(int fd, const struct stat *st, const char *id)
{
	struct fields record = { 0 };
	bool same = !record_load(fd, &record) && (!st || is_current(&record, st)) &&
		    strcmp(fields_get(&record, "@rename") ?: "", id) == 0;

	fields_free(&record);
	return same;
}

static int apply_former_type(const struct fields *record, const char *name, struct fields *headers)
{
	const char *former = fields_get(record, "@former-name");
	const char *type = fields_get(record, "@former-type");
	char digest[ETAG_SIZE];

	if (!former || !type)
		return 0;
	record_etag(name, strlen(name), digest);
	if (strcmp(former, digest) == 0)
		fields_set(headers, "content-type", type);
	return fields_error(headers);
}

int record_load_named_file(int fd, const char *name, const struct stat *st,
			   struct object_info *info, struct fields *headers)
{
	struct fields record = { 0 };
	int ret = record_load(fd, &record);

	record_describe_file(st, info);
	if (!ret && is_current(&record, st))
		ret = unpack(&record, info, headers)
			      ?: headers ? apply_former_type(&record, name, headers)
					 : 0;
	fields_free(&record);
	return ret;
}

int record_load_file(int fd, const struct stat *st, struct object_info *info,
		     struct fields *headers)
{
	return record_load_named_file(fd, "", st, info, headers);
}

int record_load_file_lenient(int fd, const struct stat *st, struct object_info *info)
{
	int ret = record_load_file(fd, st, info, NULL);

	return ret == -EBADMSG ? 0 : ret;
}

bool record_is_from_upload(int fd, const char *id)
{
	struct fields record = { 0 };
	bool same =
		!record_load(fd, &record) && strcmp(fields_get(&record, "@upload") ?: "", id) == 0;

	fields_free(&record);
	return same;
}

bool record_is_from_parts(int fd, const struct stat *st, const char *id, const char *parts)
{
	struct fields record = { 0 };
	bool same = !record_load(fd, &record) && is_current(&record, st) &&
		    strcmp(fields_get(&record, "@upload") ?: "", id) == 0 &&
		    strcmp(fields_get(&record, "@parts") ?: "", parts) == 0;

	fields_free(&record);
	return same;
}

/*
 * The ETag is three CRCs in hex, and ends in "-1". That suffix makes it look like the ETag of a
 * multipart object, so that clients do not mistake it for an MD5 of the data.
 */
void record_etag(const void *identity, size_t len, char etag[ETAG_SIZE])
{
	static const enum checksum_kind kinds[] = { CHECKSUM_CRC64NVME, CHECKSUM_CRC32C,
						    CHECKSUM_CRC32 };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		uint8_t value[CHECKSUM_MAX];
		struct checksum crc;

		checksum_start(&crc, kinds[i]); /* a CRC cannot fail */
		checksum_update(&crc, identity, len);
		hex_encode(value, checksum_finish(&crc, value), etag);
		etag += strlen(etag);
	}
	memcpy(etag, "-1", sizeof("-1"));
}

/*
 * The ETag depends on the ctime too, since a program that edits the file can restore the mtime but
 * not the ctime.
 */
void record_describe_file(const struct stat *st, struct object_info *info)
{
	const uint64_t identity[] = {
		st->st_ino,	     st->st_size,	 st->st_mtim.tv_sec,
		st->st_mtim.tv_nsec, st->st_ctim.tv_sec, st->st_ctim.tv_nsec
	};

	*info = (struct object_info){ .size = st->st_size, .mtime = st->st_mtim.tv_sec };
	record_etag(identity, sizeof(identity), info->etag);
}

int record_set_implied(int dir)
{
	return store(dir, "@implied", "", &(struct record_content){ 0 });
}

int record_set_marker(int dir, const struct record_content *content)
{
	char written[STAMP_SIZE];
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(written, sizeof(written), "%jd.%09ld", (intmax_t)now.tv_sec, now.tv_nsec);
	return store(dir, "@marker", written, content);
}

/*
 * A directory's timestamps change whenever its entries do, so they cannot go into the ETag of a
 * directory marker. The ETag uses only the inode number and @written, the time at which the marker
 * was stored, according to its record. @written is NULL if the directory has no record.
 */
static int describe_marker(int dir, const char *written, struct object_info *info)
{
	char identity[2 * STAMP_SIZE];
	uint64_t seconds;
	struct stat st;

	if (fstat(dir, &st))
		return -errno;
	seconds = st.st_mtim.tv_sec;
	if (written && parse_digits(written, strcspn(written, "."), 10, &seconds))
		return -EBADMSG;
	*info = (struct object_info){ .mtime = seconds };
	snprintf(identity, sizeof(identity), "%ju %s", (uintmax_t)st.st_ino, written ?: "");
	record_etag(identity, strlen(identity), info->etag);
	return 0;
}

int record_load_marker(int dir, struct object_info *info, struct fields *headers)
{
	struct fields record = { 0 };
	int ret = record_load(dir, &record);

	if (!ret && fields_get(&record, "@implied"))
		ret = -ENOENT;
	if (!ret)
		ret = describe_marker(dir, fields_get(&record, "@marker"), info);
	if (!ret)
		ret = unpack(&record, info, headers);
	fields_free(&record);
	return ret;
}

static void add_key(struct fields *record, const char *name, const char *key)
{
	struct strbuf encoded = { 0 };

	uri_encode_path(&encoded, key);
	fields_add(record, name, strbuf_str(&encoded));
	record->failed |= encoded.failed;
	strbuf_free(&encoded);
}

/* Decode the field @name in place. Return: its key, or NULL if it has no valid one. */
static const char *take_key(struct fields *record, const char *name)
{
	char *key = (char *)fields_get(record, name);

	if (!key || uri_decode(key, false))
		return NULL;
	return *key && strlen(key) <= KEY_MAX && utf8_valid(key) ? key : NULL;
}

void record_add_name(struct fields *record, const struct object_name *name)
{
	fields_add(record, "@bucket", name->bucket);
	add_key(record, "@key", name->key);
}

int record_take_name(struct fields *record, struct object_name *out)
{
	*out = (struct object_name){ fields_get(record, "@bucket"), take_key(record, "@key") };
	return out->bucket && bucket_name_valid(out->bucket) && out->key ? 0 : -EBADMSG;
}

const char *record_take_source(struct fields *record)
{
	return take_key(record, "@source");
}

int record_set_name(int dir, const struct object_name *name, const char *source)
{
	struct fields record = { 0 };
	int ret;

	record_add_name(&record, name);
	if (source)
		add_key(&record, "@source", source);
	ret = record_save(dir, &record);
	fields_free(&record);
	return ret;
}

int record_load_name(int dir, struct fields *record, struct object_name *out)
{
	int ret = record_load(dir, record);

	if (ret)
		return ret;
	return record->count ? record_take_name(record, out) : -ENOENT;
}
