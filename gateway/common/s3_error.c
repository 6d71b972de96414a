#include "common/s3_error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
	unsigned status;
	int error;
	const char *code;
} kinds[] = {
	[FAULT_ACCESS_DENIED] = { 403, EACCES, "AccessDenied" },
	[FAULT_AUTHORIZATION_MALFORMED] = { 400, EINVAL, "AuthorizationHeaderMalformed" },
	[FAULT_BAD_DIGEST] = { 400, EILSEQ, "BadDigest" },
	[FAULT_BUCKET_EXISTS] = { 409, EEXIST, "BucketAlreadyOwnedByYou" },
	[FAULT_BUCKET_NOT_EMPTY] = { 409, ENOTEMPTY, "BucketNotEmpty" },
	[FAULT_ENTITY_TOO_LARGE] = { 400, EFBIG, "EntityTooLarge" },
	[FAULT_ENTITY_TOO_SMALL] = { 400, EINVAL, "EntityTooSmall" },
	[FAULT_HEADERS_TOO_LARGE] = { 400, E2BIG, "RequestHeaderSectionTooLarge" },
	[FAULT_INCOMPLETE_BODY] = { 400, EPROTO, "IncompleteBody" },
	[FAULT_INTERNAL] = { 500, EIO, "InternalError" },
	[FAULT_INVALID_ACCESS_KEY] = { 403, EACCES, "InvalidAccessKeyId" },
	[FAULT_INVALID_ARGUMENT] = { 400, EINVAL, "InvalidArgument" },
	[FAULT_INVALID_BUCKET_NAME] = { 400, EINVAL, "InvalidBucketName" },
	[FAULT_INVALID_DIGEST] = { 400, EINVAL, "InvalidDigest" },
	[FAULT_INVALID_PART] = { 400, EINVAL, "InvalidPart" },
	[FAULT_INVALID_PART_ORDER] = { 400, EINVAL, "InvalidPartOrder" },
	[FAULT_INVALID_RANGE] = { 416, ERANGE, "InvalidRange" },
	[FAULT_INVALID_REQUEST] = { 400, EINVAL, "InvalidRequest" },
	[FAULT_INVALID_STORAGE_CLASS] = { 400, EINVAL, "InvalidStorageClass" },
	[FAULT_INVALID_TOKEN] = { 400, EINVAL, "InvalidRdmaToken" },
	[FAULT_INVALID_URI] = { 400, EINVAL, "InvalidURI" },
	[FAULT_KEY_CONFLICT] = { 409, EEXIST, "KeyConflict" },
	[FAULT_KEY_TOO_LONG] = { 400, ENAMETOOLONG, "KeyTooLongError" },
	[FAULT_MALFORMED_XML] = { 400, EINVAL, "MalformedXML" },
	[FAULT_METADATA_TOO_LARGE] = { 400, E2BIG, "MetadataTooLarge" },
	[FAULT_MISSING_LENGTH] = { 411, EINVAL, "MissingContentLength" },
	[FAULT_NO_SPACE] = { 507, ENOSPC, "InsufficientStorage" },
	[FAULT_NO_SUCH_BUCKET] = { 404, ENXIO, "NoSuchBucket" },
	[FAULT_NO_SUCH_KEY] = { 404, ENOENT, "NoSuchKey" },
	[FAULT_NO_SUCH_UPLOAD] = { 404, ESRCH, "NoSuchUpload" },
	[FAULT_NOT_IMPLEMENTED] = { 501, EOPNOTSUPP, "NotImplemented" },
	[FAULT_NOT_MODIFIED] = { 304, EALREADY, "NotModified" },
	[FAULT_PAYLOAD_MISMATCH] = { 400, EILSEQ, "XAmzContentSHA256Mismatch" },
	[FAULT_PRECONDITION] = { 412, ESTALE, "PreconditionFailed" },
	[FAULT_SIGNATURE_MISMATCH] = { 403, EACCES, "SignatureDoesNotMatch" },
	[FAULT_SLOW_DOWN] = { 503, EAGAIN, "SlowDown" },
	[FAULT_TIME_SKEWED] = { 403, EACCES, "RequestTimeTooSkewed" },
	[FAULT_TRANSFER_FAILED] = { 502, ECOMM, "RdmaTransferFailed" },
	[FAULT_UPSTREAM_FAILED] = { 502, EIO, "UpstreamFailed" },
	[FAULT_UPSTREAM_SILENT] = { 504, ETIMEDOUT, "UpstreamTimeout" },
};

void fault_set_code(struct fault *fault, const char *code)
{
	int len = 0;

	while (isalnum((unsigned char)code[len]) || code[len] == '.')
		len++;
	snprintf(fault->code, sizeof(fault->code), "%.*s", len, code);
}

int fault_format(struct fault *fault, enum fault_kind kind, const char *fmt, ...)
{
	va_list args;

	fault->status = kinds[kind].status;
	fault->relayed = false;
	fault_set_code(fault, kinds[kind].code);
	va_start(args, fmt);
	vsnprintf(fault->err.msg, sizeof(fault->err.msg), fmt, args);
	va_end(args);
	return -kinds[kind].error;
}

static enum fault_kind kind_of_errno(int error)
{
	switch (error) {
	case EACCES:
	case EPERM:
	case EROFS:
		return FAULT_ACCESS_DENIED;
	case ENOSPC:
	case EDQUOT:
		return FAULT_NO_SPACE;
	case EFBIG:
		return FAULT_ENTITY_TOO_LARGE;
	case ENOMEM:
	case EMFILE:
	case ENFILE:
		return FAULT_SLOW_DOWN;
	default:
		return FAULT_INTERNAL;
	}
}

int fault_format_errno(struct fault *fault, int code, const char *fmt, ...)
{
	char context[sizeof(fault->err.msg) - 64];
	va_list args;

	va_start(args, fmt);
	vsnprintf(context, sizeof(context), fmt, args);
	va_end(args);
	return fault_format(fault, kind_of_errno(-code), "%s: %s", context, strerror(-code));
}
