/* s3_headers.h: names and rules of the HTTP headers that both the handlers and back ends use. */
#pragma once

#include "base/fields.h"

#define COPY_SOURCE "x-amz-copy-source"
#define RENAME_SOURCE "x-amz-rename-source"

#define CONTENT_TYPE_DEFAULT "application/octet-stream" /* of an object that was given none */

#define PAYLOAD_HASH_HEADER "x-amz-content-sha256"

/* The value of PAYLOAD_HASH_HEADER for an aws-chunked body whose chunks are not signed. */
#define CHUNKED_UNSIGNED_MODE "STREAMING-UNSIGNED-PAYLOAD-TRAILER"

/* This header is stored with an object only if the class is not the default one. */
#define STORAGE_CLASS_HEADER "x-amz-storage-class"
#define STORAGE_CLASS_DEFAULT "STANDARD"
#define STORAGE_CLASS_SIZE 32

bool storage_class_valid(const char *name);

/* Whether @header can go into a reply unchanged: a printable name, and no line break. */
bool header_is_safe_to_send(const struct field *header);

/*
 * Add a Content-Encoding header with the encodings in @list except aws-chunked, which describes how
 * a request's body was framed, not how the object is encoded. If no other encoding is listed, no
 * header is added.
 */
void add_content_encoding(struct fields *headers, const char *list);
