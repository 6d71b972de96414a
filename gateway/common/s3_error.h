/* s3_error.h: the error of a request, as S3 reports it: an HTTP status, a code and a message. */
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

/*
 * An error holds a status and a code rather than an s3_error_kind, so that a proxy can pass on any
 * error of the upstream store.
 */
struct s3_error {
	unsigned status; /* 0 if there is no error */
	char code[64];
	struct err message; /* sent to the client, so it must hold no secret or token */

	/*
	 * The error came from the upstream store. The store's own error reply has already been
	 * copied into the reply to the client.
	 */
	bool from_upstream;
};

/*
 * A caller that uses the return value should prefer the macros below, which let the static analyzer
 * see that the value is negative.
 */
int s3_error_format(struct s3_error *error, enum s3_error_kind kind, const char *fmt, ...)
	PRINTF_LIKE(3, 4);
int s3_error_format_errno(struct s3_error *error, int code, const char *fmt, ...) PRINTF_LIKE(3, 4);

/*
 * Set @error->code to @code, an S3 error code that may come from another server. It is cut at the
 * first character that is not a letter, a digit or a dot, so the result needs no escaping in XML,
 * JSON or an HTTP header.
 */
void s3_error_set_code(struct s3_error *error, const char *code);

/*
 * Set @error, with a message in the manner of printf. Evaluates to a negative errno that depends on
 * @kind. Only S3_ERR_NO_SUCH_KEY gives -ENOENT.
 */
#define s3_error_set(error, kind, ...) err_negative(s3_error_format(error, kind, __VA_ARGS__))

/*
 * Set @error for a system call that failed with the negative errno @code. The message is the
 * formatted text followed by strerror(). Evaluates to a negative errno, but never to -ENOENT.
 */
#define s3_error_from_errno(error, code, ...)                                                      \
	err_negative(s3_error_format_errno(error, code, __VA_ARGS__))
#define s3_error_sys(error, ...) s3_error_from_errno(error, -errno, __VA_ARGS__)
#define s3_error_nomem(error) s3_error_set(error, S3_ERR_SLOW_DOWN, "out of memory")

static inline void s3_error_clear(struct s3_error *error)
{
	error->status = 0;
}
