/* common.h: the pieces of requests and replies that several operations share. */
#pragma once

#include "s3/request/call.h"

/* Append "/BUCKET" or "/PREFIXKEY" to @path, percent-encoded. PREFIX is the mount's prefix. */
void s3_add_bucket(struct strbuf *path, const struct s3_call *call);
void s3_add_key(struct strbuf *path, const struct s3_call *call, const char *key);

/* Add the request's If-Match or If-None-Match header, in the form that the store accepts. */
void s3_add_conditions(struct s3_call *call);

/* Ask for the comparison of struct store_req's @compares, if the store is one that makes it. */
void s3_add_comparison(struct s3_call *call);

/* Send the attempt's XML as the body, with the checksum that S3 requires of such a request. */
void s3_add_checksummed_xml(struct s3_call *call);

/* Return: the value of a header of the reply, or "" if it has none. */
const char *s3_reply_header(const struct s3_call *call, const char *name);

/* Set the message "the store's reply @what". Return: -EBADMSG. */
int s3_bad_reply(struct s3_call *call, const char *what);

/*
 * Copy an ETag without its quotes. Return: 0, or -EBADMSG if it is empty or too long, or could not
 * safely be sent back in a header.
 */
int s3_copy_etag(const char *text, char out[STORE_ETAG_SIZE]);

/* Like s3_copy_etag(), for the reply's ETag header. On failure it sets the reply's message. */
int s3_read_etag(struct s3_call *call, char out[STORE_ETAG_SIZE]);

/* The reader for operations whose reply has no content. It rejects a proxy's HTML page. */
int s3_read_empty(struct s3_call *call);

/*
 * The reader for the XML result of CopyObject, CreateMultipartUpload and CompleteMultipartUpload. A
 * store may send status 200 for these and then break off, so the result must be complete.
 */
int s3_read_result(struct s3_call *call);
