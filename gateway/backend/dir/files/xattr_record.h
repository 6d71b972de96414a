/*
 * record.h: what a file or directory cannot say for itself, kept in one extended attribute.
 *
 * A record is a list of fields. Ours have names that start with '@'; the rest are the object's
 * headers. The functions return 0 or a negative errno: -EBADMSG for a record that is damaged or of
 * another version, and -E2BIG for one that is too long.
 */
#pragma once

#include <sys/stat.h>

#include "backend/byte_range.h"
#include "backend/object.h"
#include "base/strbuf.h"

#define RECORD_XATTR "user.s3rdma"
#define RECORD_MAX 3900 /* ext4 has one 4 KiB block for all the attributes of a file */

void record_format(const struct fields *record, struct strbuf *out);
int record_parse(const char *text, size_t len, struct fields *out);

/* A file without a record gives an empty one. */
int record_load(int fd, struct fields *record);
int record_save(int fd, const struct fields *record);

/* A field's value of the form "FIRST LENGTH". */
void record_add_range(struct fields *record, const char *name, const struct byte_range *range);
int record_parse_range(const char *text, struct byte_range *out);

/* Whether the record of an object with these headers is sure to fit. */
bool record_fits(const struct fields *headers);

/* Append to @to the fields of @from that are headers. Does nothing if either is NULL. */
void record_copy_headers(struct fields *to, const struct fields *from);

/* What a record says of an object or a part. */
struct record_content {
	const struct fields *headers; /* may be NULL */
	const struct checksum_value *checksum;
	const char *etag;   /* a copy's; NULL for one that comes from the file or directory */
	const char *upload; /* the id of the one that this object completes, or NULL */
	const char *parts;  /* with @upload: a digest of the list of parts */
};

/*
 * Give the finished file @fd a modification time that nothing else will have, and a record that
 * holds for as long as the file keeps that time and its size.
 */
int record_stamp_file(int fd, const struct record_content *content);

/* Return: -ENOENT if the file's record is stale or absent. */
int record_check_stamp(int fd, const struct stat *st);

/* Describe the file, with what its record says unless that is stale or absent. */
int record_load_file(int fd, const struct stat *st, struct object_info *info,
		     struct fields *headers);

/* The same without headers, passing over a damaged record: such a file can be listed or removed. */
int record_load_file_lenient(int fd, const struct stat *st, struct object_info *info);

/* Whether the file is the result of completing the upload @id. */
bool record_is_from_upload(int fd, const char *id);

/* The same, but only with these @parts, and if the file has not been edited since. */
bool record_is_from_parts(int fd, const struct stat *st, const char *id, const char *parts);

/* What can be said from @st alone. */
void record_describe_file(const struct stat *st, struct object_info *info);

/* An ETag that stands for these bytes. */
void record_etag(const void *identity, size_t len, char etag[ETAG_SIZE]);

/*
 * A directory is an object, its marker, unless its record says that it is implied: that it is there
 * only for the sake of the keys below it. So one that was made by hand is a marker.
 */
int record_set_implied(int dir);
int record_set_marker(int dir, const struct record_content *content);

/* Return: -ENOENT if @dir is implied. @headers may be NULL. */
int record_load_marker(int dir, struct object_info *info, struct fields *headers);

/* Let @dir remember one name. */
int record_set_name(int dir, const struct object_name *name);

/* @out points into @record, which the caller frees. Return: -ENOENT if @dir remembers none. */
int record_load_name(int dir, struct fields *record, struct object_name *out);

/* A name as the fields @bucket and @key. Taking it decodes the key in place, so do that once. */
void record_add_name(struct fields *record, const struct object_name *name);
int record_take_name(struct fields *record, struct object_name *out);
