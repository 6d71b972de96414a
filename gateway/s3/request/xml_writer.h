/* xml_writer.h: appending the elements of S3's XML replies to a buffer. All text is escaped. */
#pragma once

#include "backend/object.h"
#include "base/strbuf.h"
#include "common/s3_error.h"

void xml_open(struct strbuf *xml, const char *name);
void xml_close(struct strbuf *xml, const char *name);

/* Each of these appends one whole element. */
void xml_text(struct strbuf *xml, const char *name, const char *text);
void xml_number(struct strbuf *xml, const char *name, uint64_t number);
void xml_bool(struct strbuf *xml, const char *name, bool value);
void xml_date(struct strbuf *xml, const char *name, time_t time);
void xml_etag(struct strbuf *xml, const char *etag);

/* Append <ChecksumCRC32> or its like, or nothing if there is no checksum. */
void xml_checksum(struct strbuf *xml, const struct checksum_value *checksum);

/* Append <Bucket> and <Key>. */
void xml_object_name(struct strbuf *xml, const struct object_name *name);

/*
 * Append <UserMetadata>, MinIO's extension to a listing, with an element for each of an object's
 * @headers. If XML cannot represent one of them, nothing is appended.
 */
void xml_stored_headers(struct strbuf *xml, const struct fields *headers);

/* Append <Code> and <Message>. */
void xml_error(struct strbuf *xml, const struct s3_error *error);
