/* fault.h: an S3 error, on its way from wherever it arose to the reply. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

enum fault_kind {
	FAULT_ACCESS_DENIED,
	FAULT_AUTHORIZATION_MALFORMED,
	FAULT_BAD_DIGEST,
	FAULT_BUCKET_EXISTS,
	FAULT_BUCKET_NOT_EMPTY,
	FAULT_ENTITY_TOO_LARGE,
	FAULT_ENTITY_TOO_SMALL,
	FAULT_HEADERS_TOO_LARGE,
	FAULT_INCOMPLETE_BODY,
	FAULT_INTERNAL,
	FAULT_INVALID_ACCESS_KEY,
	FAULT_INVALID_ARGUMENT,
	FAULT_INVALID_BUCKET_NAME,
	FAULT_INVALID_DIGEST,
	FAULT_INVALID_PART,
	FAULT_INVALID_PART_ORDER,
	FAULT_INVALID_RANGE,
	FAULT_INVALID_REQUEST,
	FAULT_INVALID_STORAGE_CLASS,
	FAULT_INVALID_TOKEN,
	FAULT_INVALID_URI,
	FAULT_KEY_CONFLICT,
	FAULT_KEY_TOO_LONG,
	FAULT_MALFORMED_XML,
	FAULT_METADATA_TOO_LARGE,
	FAULT_MISSING_LENGTH,
	FAULT_NO_SPACE,
	FAULT_NO_SUCH_BUCKET,
	FAULT_NO_SUCH_KEY,
	FAULT_NO_SUCH_UPLOAD,
	FAULT_NOT_IMPLEMENTED,
	FAULT_NOT_MODIFIED,
	FAULT_PAYLOAD_MISMATCH,
	FAULT_PRECONDITION,
	FAULT_SIGNATURE_MISMATCH,
	FAULT_SLOW_DOWN,
	FAULT_TIME_SKEWED,
	FAULT_TRANSFER_FAILED,
	FAULT_UPSTREAM_FAILED,
	FAULT_UPSTREAM_SILENT,
};

/* Plain values and not a kind, so that a back end can pass on the error of another server. */
struct fault {
	unsigned status; /* 0 while all is well */
	char code[64];
	struct err err; /* the client reads this: no secret, no token */
	bool relayed;	/* it is that server's, whose own words are in the reply already */
};

int fault_format(struct fault *fault, enum fault_kind kind, const char *fmt, ...) PRINTF_LIKE(3, 4);
int fault_format_errno(struct fault *fault, int code, const char *fmt, ...) PRINTF_LIKE(3, 4);

/* Of another server's @code, keep only what needs no escaping anywhere. */
void fault_set_code(struct fault *fault, const char *code);

/* Evaluates to the negative errno of @kind. Only FAULT_NO_SUCH_KEY gives -ENOENT. */
#define fault_set(fault, kind, ...) err_negative(fault_format(fault, kind, __VA_ARGS__))

/* A failure of the system, with the message "context: strerror". Never evaluates to -ENOENT. */
#define fault_errno(fault, code, ...) err_negative(fault_format_errno(fault, code, __VA_ARGS__))
#define fault_sys(fault, ...) fault_errno(fault, -errno, __VA_ARGS__)
#define fault_nomem(fault) fault_set(fault, FAULT_SLOW_DOWN, "out of memory")

static inline void fault_clear(struct fault *fault)
{
	fault->status = 0;
}
