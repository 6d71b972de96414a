/*
 * xattr_record.h: an object's metadata, stored in one extended attribute of its file or directory,
 * and the ETags that are derived from files.
 *
 * A record is a list of named fields. Names that start with '@' are the gateway's own, and the rest
 * are the object's headers. A file's record has a stamp: the file's size and modification time. If
 * the file is edited by another program, the stamp no longer matches and the record is stale.
 *
 * Errors: 0 or a negative errno. -EBADMSG means that a record is damaged or of another version, and
 * -E2BIG that it is too long.
 */
#pragma once

#include <sys/stat.h>

#include "backend/byte_range.h"
#include "backend/object.h"
#include "base/strbuf.h"

#define RECORD_XATTR "user.s3rdma"
#define RECORD_MAX 3900 /* ext4 has one 4 KiB block for all the attributes of a file */

/* Convert a record to and from its text form. */
void record_format(const struct fields *record, struct strbuf *out);
int record_parse(const char *text, size_t len, struct fields *out);

/* Read and write the record in RECORD_XATTR. A file without that xattr yields an empty record. */
int record_load(int fd, struct fields *record);
int record_save(int fd, const struct fields *record);

/* Write and parse a field whose value is a range, in the form "FIRST LENGTH". */
void record_add_range(struct fields *record, const char *name, const struct byte_range *range);
int record_parse_range(const char *text, struct byte_range *out);

/* Whether the record of an object with these headers is sure to fit in RECORD_MAX bytes. */
bool record_fits(const struct fields *headers);

/* Append to @to the fields of @from that are headers. Does nothing if either is NULL. */
void record_copy_headers(struct fields *to, const struct fields *from);

/* What is to be recorded about an object or a part. */
struct record_content {
	const struct fields *headers; /* may be NULL */
	const struct checksum_value *checksum;

	/* The ETag that a copy inherits, or NULL to derive one from the file or directory. */
	const char *etag;

	/*
	 * For an object that is made by CompleteMultipartUpload: the upload's id, and a digest of
	 * the list of parts in that request. Otherwise both are NULL.
	 */
	const char *upload;
	const char *parts;

	/* The object's Last-Modified, or 0 if that is the file's mtime. */
	time_t modified;

	/* The id of the rename that is about to move the file, or NULL. */
	const char *rename;

	/*
	 * If @former_name is set, the content type is @former_type for as long as the file has that
	 * name in its directory. So one rename(2) changes the name and the type together.
	 */
	const char *former_name, *former_type;
};

/*
 * Write the record of the finished file @fd. The file first gets a modification time of nanosecond
 * precision, so that any later edit changes it and makes the record stale.
 */
int record_stamp_file(int fd, const struct record_content *content);

/*
 * Replace the record of a file that is already an object, and that @st describes. Its mtime stays,
 * so the change is atomic. Return: -EMLINK if other hard links share the record.
 */
int record_restamp_file(int fd, const struct stat *st, const struct record_content *content);

/*
 * Whether @errnum says that an object's record cannot be replaced where it is, although a new file
 * could have that record.
 */
bool record_is_out_of_reach(int errnum);

/* Add the id of the rename that is about to move @dir to its record. */
int record_set_rename(int dir, const char *id);

/* Whether the record has the rename's @id. Unless @st is NULL, its stamp must match that too. */
bool record_has_rename(int fd, const struct stat *st, const char *id);

/*
 * Check that the size and mtime in the file's record match @st.
 * Return: -ENOENT if they do not, or if the file has no record.
 */
int record_check_stamp(int fd, const struct stat *st);

/*
 * Fill in @info from @st and the file's record, and add the stored headers to @headers unless that
 * is NULL. The record is ignored if the file has been edited since the record was written.
 */
int record_load_file(int fd, const struct stat *st, struct object_info *info,
		     struct fields *headers);

/* The same for an object, whose content type can depend on its @name in its directory. */
int record_load_named_file(int fd, const char *name, const struct stat *st,
			   struct object_info *info, struct fields *headers);

/* Like record_load_file(), but ignore a damaged record, so the file can be listed or deleted. */
int record_load_file_lenient(int fd, const struct stat *st, struct object_info *info);

/* Whether the file is the result of completing the upload @id. */
bool record_is_from_upload(int fd, const char *id);

/*
 * Like record_is_from_upload(), but the digest of the list of parts must also equal @parts, and the
 * file must not have been edited since.
 */
bool record_is_from_parts(int fd, const struct stat *st, const char *id, const char *parts);

/* Describe a file from @st alone: its size, modification time and ETag. */
void record_describe_file(const struct stat *st, struct object_info *info);

/* Derive an ETag from the @len bytes at @identity. */
void record_etag(const void *identity, size_t len, char etag[ETAG_SIZE]);

/*
 * A directory counts as an empty object, a directory marker, unless its record says that it is
 * implied, which means that it exists only to hold the keys below it. A directory that another
 * program has created has no record, and is therefore a marker.
 */
int record_set_implied(int dir);
int record_set_marker(int dir, const struct record_content *content);

/* Describe a directory marker. @headers may be NULL. Return: -ENOENT if @dir is implied. */
int record_load_marker(int dir, struct object_info *info, struct fields *headers);

/*
 * Replace the record of @dir by one that holds just the bucket and key in @name, and @source, which
 * is a second key or NULL.
 */
int record_set_name(int dir, const struct object_name *name, const char *source);

/*
 * Read what record_set_name() stored. @out points into @record, which the caller must free.
 * Return: -ENOENT if @dir has no record.
 */
int record_load_name(int dir, struct fields *record, struct object_name *out);

/* Return: the @source in such a record, which is decoded in place; or NULL. Call this only once. */
const char *record_take_source(struct fields *record);

/*
 * Add or extract the fields "@bucket" and "@key". record_take_name() URI-decodes the key in place,
 * so it must be called only once for each record.
 */
void record_add_name(struct fields *record, const struct object_name *name);
int record_take_name(struct fields *record, struct object_name *out);
