/*
 * error_mapping.h: maps a failed attempt to an errno, a message with advice, and whether to retry.
 */
#pragma once

#include "call.h"

#define S3_CODE_SIZE 64

/*
 * Set the store reply's result and message for an attempt that got no reply, an error status, or an
 * <Error> document. As a side effect this may correct the region or the clock, and then asks for a
 * retry.
 */
enum s3_verdict s3_read_error(struct s3_call *call);

/* Whether the body is an <Error> document, which S3 can send even with status 200. */
bool s3_holds_error(const struct http_reply *http);

/* Copy the reply's S3 error code, such as "NoSuchKey". It is empty if the reply has none. */
void s3_error_code(const struct s3_call *call, char out[S3_CODE_SIZE]);
