/*
 * Reading and writing POSIX attributes in object metadata, in our own format and in those of other
 * tools.
 */
#include "cache/meta.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"

#define USER(name) STORE_USER_META name

#define LINK_TARGET USER("--symlink-target") /* as GeeseFS names it */
#define RCLONE_CHECKSUM USER("md5chksum")

#define ID_MAX (UINT32_MAX - 1) /* to chown(2), the next one means "no change" */

enum {
	WRITE_ID_SIZE = 16,
	ENCODED_TARGET_MAX = 1024,
	/*
	 * The most bytes that the POSIX attributes and the write id (a commit's random tag) take,
	 * unless a time is millions of years away. A device node has no extended
	 * attributes, so its number needs no reserve.
	 */
	ATTRS_RESERVE = 256,
	NANO_DIGITS = 9,
};

/*
 * The metadata fields that can hold each attribute. We write only the first field listed for an
 * attribute. If an object has several, the one listed earliest is used.
 */
static const struct attr_name {
	const char *name;
	enum attr attr;
	bool octal;
} attr_names[] = {
	{ USER("mode"), ATTR_MODE, false },
	{ USER("uid"), ATTR_UID, false },
	{ USER("gid"), ATTR_GID, false },
	{ USER("mtime"), ATTR_MTIME, false },
	{ USER("ctime"), ATTR_CTIME, false },
	{ USER("atime"), ATTR_ATIME, false },
	{ USER("rdev"), ATTR_DEVICE, false }, /* as GeeseFS names it; s3fs stores none */
	/* DataSync and FSx */
	{ USER("file-permissions"), ATTR_MODE, true },
	{ USER("file-owner"), ATTR_UID, false },
	{ USER("file-group"), ATTR_GID, false },
	{ USER("file-mtime"), ATTR_MTIME, false },
	{ USER("file-atime"), ATTR_ATIME, false },
	/* gsutil */
	{ USER("goog-reserved-posix-mode"), ATTR_MODE, true },
	{ USER("goog-reserved-posix-uid"), ATTR_UID, false },
	{ USER("goog-reserved-posix-gid"), ATTR_GID, false },
	{ USER("goog-reserved-file-mtime"), ATTR_MTIME, false },
	/* s3sync */
	{ USER("permissions"), ATTR_MODE, false },
	{ USER("owner"), ATTR_UID, false },
	{ USER("group"), ATTR_GID, false },
};

/*
 * s3fs and GeeseFS write the mode in decimal. rclone writes it in octal with no leading zero, so
 * that form is recognised by its length: six digits, or five that start with 4 for a directory.
 */
static bool parse_mode(const char *text, bool octal, struct attrs *attrs)
{
	size_t len = strlen(text);
	uint64_t mode;

	octal |= *text == '0' || len == 6 || (attrs->type == S_IFDIR && len == 5 && *text == '4');
	if (parse_digits(text, len, octal ? 8 : 10, &mode) || mode > (S_IFMT | ALLPERMS))
		return false;
	if (attrs->type == S_IFREG && (S_ISLNK(mode) || S_ISDIR(mode) || type_is_special(mode)))
		attrs->type = mode & S_IFMT;
	attrs->mode = mode & ALLPERMS;
	return true;
}

static bool parse_number(const char *text, uint32_t max, uint32_t *out)
{
	uint64_t number;

	if (parse_u64(text, &number) || number > max)
		return false;
	*out = number;
	return true;
}

/*
 * The forms are "SECONDS", "SECONDS.FRACTION" and "NANOSECONDSns". As in a struct timespec, the
 * fraction is added even to a negative number of seconds.
 */
static bool parse_time(const char *text, struct timespec *out)
{
	bool negative = *text == '-';
	size_t len = strspn(text + negative, "0123456789");
	const char *rest = text + negative + len;
	uint64_t whole, nanos = 0;

	if (parse_digits(text + negative, len, 10, &whole) || whole > INT64_MAX)
		return false;
	if (strcmp(rest, "ns") == 0 && !negative) {
		nanos = whole % SEC;
		whole /= SEC;
	} else if (*rest == '.') {
		len = MIN(strlen(rest + 1), NANO_DIGITS);
		if (parse_digits(rest + 1, len, 10, &nanos))
			return false;
		for (; len < NANO_DIGITS; len++)
			nanos *= 10;
	} else if (*rest) {
		return false;
	}
	*out = (struct timespec){ negative ? -(time_t)whole : (time_t)whole, nanos };
	return true;
}

static bool parse(const struct attr_name *entry, const char *text, struct attrs *attrs)
{
	if (!text)
		return false;
	switch (entry->attr) {
	case ATTR_MODE:
		return parse_mode(text, entry->octal, attrs);
	case ATTR_UID:
		return parse_number(text, ID_MAX, &attrs->uid);
	case ATTR_GID:
		return parse_number(text, ID_MAX, &attrs->gid);
	case ATTR_MTIME:
		return parse_time(text, &attrs->mtime);
	case ATTR_CTIME:
		return parse_time(text, &attrs->ctime);
	case ATTR_ATIME:
		return parse_time(text, &attrs->atime);
	case ATTR_DEVICE:
		return parse_number(text, UINT32_MAX, &attrs->device);
	}
	return false;
}

void meta_read(const struct fields *meta, bool is_marker, struct attrs *out)
{
	const char *type = fields_get(meta, META_TYPE) ?: "";

	is_marker |=
		skip_prefix(type, META_DIRECTORY_TYPE) || skip_prefix(type, "httpd/unix-directory");
	*out = (struct attrs){ .type = is_marker ? S_IFDIR : S_IFREG };
	for (const struct attr_name *s = attr_names; s < attr_names + ARRAY_SIZE(attr_names); s++)
		if (!(out->known & s->attr) && parse(s, fields_get(meta, s->name), out))
			out->known |= s->attr;
	out->target_len = is_marker ? 0 : meta_get_target(meta, NULL, 0);
	if (out->target_len)
		out->type = S_IFLNK;
}

/*
 * Remove every field that holds one of @attrs. A field that does not parse, such as "owner: alice",
 * is a user's own data, and stays.
 */
static void remove_attrs(struct fields *meta, unsigned attrs)
{
	for (const struct attr_name *s = attr_names; s < attr_names + ARRAY_SIZE(attr_names); s++)
		if ((s->attr & attrs) && parse(s, fields_get(meta, s->name), &(struct attrs){ 0 }))
			fields_remove(meta, s->name);
}

static PRINTF_LIKE(3, 4) void set(struct fields *meta, const char *name, const char *fmt, ...)
{
	char text[48];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	fields_set(meta, name, text);
}

/* s3fs takes the digits after the point as a count of nanoseconds, so there must be nine. */
static void set_time(struct fields *meta, const char *name, struct timespec time)
{
	set(meta, name, "%" PRId64 ".%09ld", (int64_t)time.tv_sec, time.tv_nsec);
}

void meta_write(struct fields *meta, const struct attrs *attrs)
{
	remove_attrs(meta, attrs->known);
	if (attrs->known & ATTR_MODE) /* the leading zero makes every tool read it as octal */
		set(meta, USER("mode"), "0%o", attrs->type | attrs->mode);
	if (attrs->known & ATTR_UID)
		set(meta, USER("uid"), "%u", attrs->uid);
	if (attrs->known & ATTR_GID)
		set(meta, USER("gid"), "%u", attrs->gid);
	if (attrs->known & ATTR_MTIME)
		set_time(meta, USER("mtime"), attrs->mtime);
	if (attrs->known & ATTR_CTIME)
		set_time(meta, USER("ctime"), attrs->ctime);
	if (attrs->known & ATTR_ATIME)
		set_time(meta, USER("atime"), attrs->atime);
	if (attrs->known & ATTR_DEVICE)
		set(meta, USER("rdev"), "%" PRIu32, attrs->device);
}

size_t meta_get_target(const struct fields *meta, char *out, size_t size)
{
	const char *encoded = fields_get(meta, LINK_TARGET);
	char target[PATH_MAX];
	size_t len;

	if (!encoded || (size_t)snprintf(target, sizeof(target), "%s", encoded) >= sizeof(target) ||
	    uri_decode(target, false))
		return 0;
	len = strlen(target);
	if (len < size)
		memcpy(out, target, len + 1);
	return len;
}

void meta_set_target(struct fields *meta, const char *target)
{
	struct strbuf encoded = { 0 };

	uri_encode_path(&encoded, target);
	if (!strbuf_error(&encoded) && encoded.len <= ENCODED_TARGET_MAX)
		fields_set(meta, LINK_TARGET, strbuf_str(&encoded));
	strbuf_free(&encoded);
}

static bool is_attribute(const struct field *field)
{
	for (const struct attr_name *s = attr_names; s < attr_names + ARRAY_SIZE(attr_names); s++)
		if (strcmp(s->name, field->name) == 0)
			return parse(s, field->value, &(struct attrs){ 0 });
	return strcmp(field->name, META_WRITE_ID) == 0;
}

bool meta_is_bookkeeping(const struct field *field)
{
	static const char *const others[] = { LINK_TARGET,   RCLONE_CHECKSUM,	 USER("atime"),
					      USER("btime"), USER("file-atime"), USER("rdev") };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (strcmp(field->name, others[i]) == 0)
			return true;
	return is_attribute(field);
}

static bool has_xattrs_of(const struct fields *meta, const struct fields *other)
{
	for (size_t i = 0; i < other->count; i++) {
		const struct field *field = &other->items[i];
		const char *value = fields_get(meta, field->name);

		if (skip_prefix(field->name, STORE_USER_META) && !meta_is_bookkeeping(field) &&
		    (!value || strcmp(value, field->value) != 0))
			return false;
	}
	return true;
}

bool meta_same_attrs(const struct fields *a, const struct fields *b)
{
	struct attrs left, right;

	meta_read(a, false, &left);
	meta_read(b, false, &right);
	return !((left.known ^ right.known) & (ATTR_MODE | ATTR_UID | ATTR_GID)) &&
	       left.mode == right.mode && left.uid == right.uid && left.gid == right.gid &&
	       has_xattrs_of(a, b) && has_xattrs_of(b, a);
}

/*
 * Return: the size of the user metadata, as it counts against the store's limit. This includes the
 * "x-amz-meta-" prefix of each name, which MinIO counts although AWS does not.
 */
static size_t user_size(const struct fields *meta, bool with_attributes)
{
	size_t size = 0;

	for (size_t i = 0; i < meta->count; i++) {
		const struct field *field = &meta->items[i];

		if (skip_prefix(field->name, STORE_USER_META) &&
		    (with_attributes || !is_attribute(field)))
			size += strlen(field->name) + strlen(field->value);
	}
	return size;
}

size_t meta_user_size(const struct fields *meta)
{
	return user_size(meta, true);
}

bool meta_leaves_room(const struct fields *meta)
{
	return user_size(meta, false) + ATTRS_RESERVE <= STORE_USER_META_MAX;
}

void meta_drop_set_id(struct fields *meta)
{
	struct attrs attrs;
	mode_t set_id;

	meta_read(meta, false, &attrs);
	set_id = attrs.mode & (attrs.mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
	attrs.mode &= ~set_id;
	attrs.known = set_id ? ATTR_MODE : 0;
	meta_write(meta, &attrs);
}

/* Remove only the checksum from a field such as "gid:0/md5:HEX/mode:33188". */
static void remove_packed_md5(struct fields *meta, const char *name)
{
	const char *item = fields_get(meta, name);
	struct strbuf kept = { 0 };

	if (!item || !strstr(item, "md5:"))
		return;
	while (*item) {
		int len = strcspn(item, "/");

		if (!skip_prefix(item, "md5:"))
			strbuf_printf(&kept, "%s%.*s", kept.len ? "/" : "", len, item);
		item += len + (item[len] == '/');
	}
	meta->failed |= kept.failed;
	if (kept.len)
		fields_set(meta, name, kept.data);
	else
		fields_remove(meta, name);
	strbuf_free(&kept);
}

/*
 * Remove other tools' checksums of the contents. Names must match exactly, since a field such as
 * "git-sha1" or "source-md5" is about something else.
 */
static void remove_digests(struct fields *meta)
{
	static const char *const names[] = {
		RCLONE_CHECKSUM,	 USER("checksum"),
		USER("content-md5"),	 USER("content-sha256"),
		USER("crc32"),		 USER("crc32c"),
		USER("large_file_sha1"), USER("md5"),
		USER("md5sum"),		 USER("sha1"),
		USER("sha1sum"),	 USER("sha256"),
		USER("sha256sum"),	 USER("sha512"),
		USER("sha512sum"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		fields_remove(meta, names[i]);
	remove_packed_md5(meta, USER("s3cmd-attrs"));
	remove_packed_md5(meta, USER("mc-attrs"));
}

/*
 * An object that has bytes is shown as a regular file, whatever special type it claims. It has to
 * stay one when it is truncated to nothing.
 */
static void drop_special_type(struct fields *meta)
{
	struct attrs attrs;

	meta_read(meta, false, &attrs);
	if (!type_is_special(attrs.type))
		return;
	attrs.type = S_IFREG;
	attrs.known = ATTR_MODE;
	meta_write(meta, &attrs);
}

void meta_contents_changed(struct fields *meta)
{
	drop_special_type(meta);
	remove_attrs(meta, ATTR_MTIME | ATTR_CTIME);
	remove_digests(meta);
	meta_drop_set_id(meta);
}

bool meta_start_changed(struct fields *meta)
{
	size_t count = meta->count;

	fields_remove(meta, "content-encoding");
	return meta->count != count;
}

void meta_default_mtime(struct fields *meta, struct timespec mtime)
{
	struct attrs attrs;

	meta_read(meta, false, &attrs);
	if (!(attrs.known & ATTR_MTIME))
		set_time(meta, USER("mtime"), mtime);
}

void meta_new_write_id(struct fields *meta)
{
	static const char *const optional[] = { USER("atime"), USER("ctime"), USER("mtime"),
						META_WRITE_ID };
	uint8_t id[WRITE_ID_SIZE];
	char hex[HEX_SIZE(WRITE_ID_SIZE)];

	random_bytes(id, sizeof(id));
	hex_encode(id, sizeof(id), hex);
	set(meta, META_WRITE_ID, "1:%s", hex);
	if (user_size(meta, false) > STORE_USER_META_MAX)
		return; /* the object already exceeds our limit, so the store must allow more */
	for (size_t i = 0; i < ARRAY_SIZE(optional) && user_size(meta, true) > STORE_USER_META_MAX;
	     i++)
		fields_remove(meta, optional[i]);
}

int meta_apply(const struct fields *meta, struct meta_edit edit, struct timespec mtime,
	       struct fields *out)
{
	struct attrs now = { .known = ATTR_CTIME };
	int ret = fields_copy(out, meta) ?: edit.apply(out, edit.arg);

	if (!ret && !fields_error(out) && fields_equal(out, meta))
		ret = -EALREADY;
	if (!ret) {
		clock_gettime(CLOCK_REALTIME, &now.ctime);
		meta_write(out, &now);
		meta_default_mtime(out, mtime);
		ret = fields_error(out);
	}
	if (ret)
		fields_free(out);
	return ret;
}
