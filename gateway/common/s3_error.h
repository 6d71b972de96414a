/* fault.h: an S3 error, on its way from wherever it arose to the reply. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

enum s3_error_kind {
	S3_ERR_ACCESS_DENIED,
	S3_ERR_AUTHORIZATION_MALFORMED,
	S3_ERR_BAD_DIGEST,
	S3_ERR_BUCKET_EXISTS,
	S3_ERR_BUCKET_NOT_EMPTY,
	S3_ERR_ENTITY_TOO_LARGE,
	S3_ERR_ENTITY_TOO_SMALL,
	S3_ERR_HEADERS_TOO_LARGE,
	S3_ERR_INCOMPLETE_BODY,
	S3_ERR_INTERNAL,
	S3_ERR_INVALID_ACCESS_KEY,
	S3_ERR_INVALID_ARGUMENT,
	S3_ERR_INVALID_BUCKET_NAME,
	S3_ERR_INVALID_DIGEST,
	S3_ERR_INVALID_PART,
	S3_ERR_INVALID_PART_ORDER,
	S3_ERR_INVALID_RANGE,
	S3_ERR_INVALID_REQUEST,
	S3_ERR_INVALID_STORAGE_CLASS,
	S3_ERR_INVALID_TOKEN,
	S3_ERR_INVALID_URI,
	S3_ERR_KEY_CONFLICT,
	S3_ERR_KEY_TOO_LONG,
	S3_ERR_MALFORMED_XML,
	S3_ERR_METADATA_TOO_LARGE,
	S3_ERR_MISSING_LENGTH,
	S3_ERR_NO_SPACE,
	S3_ERR_NO_SUCH_BUCKET,
	S3_ERR_NO_SUCH_KEY,
	S3_ERR_NO_SUCH_UPLOAD,
	S3_ERR_NOT_IMPLEMENTED,
	S3_ERR_NOT_MODIFIED,
	S3_ERR_PAYLOAD_MISMATCH,
	S3_ERR_PRECONDITION,
	S3_ERR_SIGNATURE_MISMATCH,
	S3_ERR_SLOW_DOWN,
	S3_ERR_TIME_SKEWED,
	S3_ERR_TRANSFER_FAILED,
	S3_ERR_UPSTREAM_FAILED,
	S3_ERR_UPSTREAM_SILENT,
};

/* Plain values and not a kind, so that a back end can pass on the error of another server. */
struct s3_error {
	unsigned status; /* 0 while all is well */
	char code[64];
	struct err message; /* the client reads this: no secret, no token */
	bool from_upstream; /* it is that server's, whose own words are in the reply already */
};

int s3_error_format(struct s3_error *error, enum s3_error_kind kind, const char *fmt, ...)
	PRINTF_LIKE(3, 4);
int s3_error_format_errno(struct s3_error *error, int code, const char *fmt, ...) PRINTF_LIKE(3, 4);

/* Of another server's @code, keep only what needs no escaping anywhere. */
void s3_error_set_code(struct s3_error *error, const char *code);

/* Evaluates to the negative errno of @kind. Only S3_ERR_NO_SUCH_KEY gives -ENOENT. */
#define s3_error_set(error, kind, ...) err_negative(s3_error_format(error, kind, __VA_ARGS__))

/* A failure of the system, with the message "context: strerror". Never evaluates to -ENOENT. */
#define s3_error_from_errno(error, code, ...)                                                      \
	err_negative(s3_error_format_errno(error, code, __VA_ARGS__))
#define s3_error_sys(error, ...) s3_error_from_errno(error, -errno, __VA_ARGS__)
#define s3_error_nomem(error) s3_error_set(error, S3_ERR_SLOW_DOWN, "out of memory")

static inline void s3_error_clear(struct s3_error *error)
{
	error->status = 0;
}
