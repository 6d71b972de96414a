/*
 * metadata.h: an object's metadata headers, such as its content type, storage class, encryption and
 * user metadata. S3 forgets them when an object is rewritten, so they must be sent again.
 */
#pragma once

#include "s3/request/call.h"

/* Copy the metadata among a reply's @headers to @meta, with the names in lower case. */
int s3_read_meta(const struct fields *headers, struct fields *meta);

/*
 * Add the metadata, tags and grants of the object that @call creates. The mount's options for
 * storage class and encryption override the object's own.
 */
void s3_write_meta(struct s3_call *call);

/* Add just the mount's option for the storage class, if it applies to the request's key. */
void s3_write_storage_class(struct s3_call *call);
