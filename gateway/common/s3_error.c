#include "common/s3_error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
	unsigned status;
	int errnum;
	const char *code;
} kinds[] = {
	[S3_ERR_ACCESS_DENIED] = { 403, EACCES, "AccessDenied" },
	[S3_ERR_AUTHORIZATION_MALFORMED] = { 400, EINVAL, "AuthorizationHeaderMalformed" },
	[S3_ERR_BAD_DIGEST] = { 400, EILSEQ, "BadDigest" },
	[S3_ERR_BUCKET_EXISTS] = { 409, EEXIST, "BucketAlreadyOwnedByYou" },
	[S3_ERR_BUCKET_NOT_EMPTY] = { 409, ENOTEMPTY, "BucketNotEmpty" },
	[S3_ERR_ENTITY_TOO_LARGE] = { 400, EFBIG, "EntityTooLarge" },
	[S3_ERR_ENTITY_TOO_SMALL] = { 400, EINVAL, "EntityTooSmall" },
	[S3_ERR_HEADERS_TOO_LARGE] = { 400, E2BIG, "RequestHeaderSectionTooLarge" },
	[S3_ERR_INCOMPLETE_BODY] = { 400, EPROTO, "IncompleteBody" },
	[S3_ERR_INTERNAL] = { 500, EIO, "InternalError" },
	[S3_ERR_INVALID_ACCESS_KEY] = { 403, EACCES, "InvalidAccessKeyId" },
	[S3_ERR_INVALID_ARGUMENT] = { 400, EINVAL, "InvalidArgument" },
	[S3_ERR_INVALID_BUCKET_NAME] = { 400, EINVAL, "InvalidBucketName" },
	[S3_ERR_INVALID_DIGEST] = { 400, EINVAL, "InvalidDigest" },
	[S3_ERR_INVALID_PART] = { 400, EINVAL, "InvalidPart" },
	[S3_ERR_INVALID_PART_ORDER] = { 400, EINVAL, "InvalidPartOrder" },
	[S3_ERR_INVALID_RANGE] = { 416, ERANGE, "InvalidRange" },
	[S3_ERR_INVALID_REQUEST] = { 400, EINVAL, "InvalidRequest" },
	[S3_ERR_INVALID_STORAGE_CLASS] = { 400, EINVAL, "InvalidStorageClass" },
	[S3_ERR_INVALID_TOKEN] = { 400, EINVAL, "InvalidRdmaToken" },
	[S3_ERR_INVALID_URI] = { 400, EINVAL, "InvalidURI" },
	[S3_ERR_KEY_CONFLICT] = { 409, EEXIST, "KeyConflict" },
	[S3_ERR_KEY_TOO_LONG] = { 400, ENAMETOOLONG, "KeyTooLongError" },
	[S3_ERR_MALFORMED_XML] = { 400, EINVAL, "MalformedXML" },
	[S3_ERR_METADATA_TOO_LARGE] = { 400, E2BIG, "MetadataTooLarge" },
	[S3_ERR_MISSING_LENGTH] = { 411, EINVAL, "MissingContentLength" },
	[S3_ERR_NO_SPACE] = { 507, ENOSPC, "InsufficientStorage" },
	[S3_ERR_NO_SUCH_BUCKET] = { 404, ENXIO, "NoSuchBucket" },
	[S3_ERR_NO_SUCH_KEY] = { 404, ENOENT, "NoSuchKey" },
	[S3_ERR_NO_SUCH_UPLOAD] = { 404, ESRCH, "NoSuchUpload" },
	[S3_ERR_NOT_IMPLEMENTED] = { 501, EOPNOTSUPP, "NotImplemented" },
	[S3_ERR_NOT_MODIFIED] = { 304, EALREADY, "NotModified" },
	[S3_ERR_PAYLOAD_MISMATCH] = { 400, EILSEQ, "XAmzContentSHA256Mismatch" },
	[S3_ERR_PRECONDITION] = { 412, ESTALE, "PreconditionFailed" },
	[S3_ERR_SIGNATURE_MISMATCH] = { 403, EACCES, "SignatureDoesNotMatch" },
	[S3_ERR_SLOW_DOWN] = { 503, EAGAIN, "SlowDown" },
	[S3_ERR_TIME_SKEWED] = { 403, EACCES, "RequestTimeTooSkewed" },
	[S3_ERR_TRANSFER_FAILED] = { 502, ECOMM, "RdmaTransferFailed" },
	[S3_ERR_UPSTREAM_FAILED] = { 502, EIO, "UpstreamFailed" },
	[S3_ERR_UPSTREAM_SILENT] = { 504, ETIMEDOUT, "UpstreamTimeout" },
};

void s3_error_set_code(struct s3_error *error, const char *code)
{
	int len = 0;

	while (isalnum((unsigned char)code[len]) || code[len] == '.')
		len++;
	snprintf(error->code, sizeof(error->code), "%.*s", len, code);
}

int s3_error_format(struct s3_error *error, enum s3_error_kind kind, const char *fmt, ...)
{
	va_list args;

	error->status = kinds[kind].status;
	error->from_upstream = false;
	s3_error_set_code(error, kinds[kind].code);
	va_start(args, fmt);
	vsnprintf(error->message.msg, sizeof(error->message.msg), fmt, args);
	va_end(args);
	return -kinds[kind].errnum;
}

static enum s3_error_kind kind_of_errno(int errnum)
{
	switch (errnum) {
	case EACCES:
	case EPERM:
	case EROFS:
		return S3_ERR_ACCESS_DENIED;
	case ENOSPC:
	case EDQUOT:
		return S3_ERR_NO_SPACE;
	case EFBIG:
		return S3_ERR_ENTITY_TOO_LARGE;
	case ENOMEM:
	case EMFILE:
	case ENFILE:
		return S3_ERR_SLOW_DOWN;
	default:
		return S3_ERR_INTERNAL;
	}
}

int s3_error_format_errno(struct s3_error *error, int code, const char *fmt, ...)
{
	char context[sizeof(error->message.msg) - 64];
	va_list args;

	va_start(args, fmt);
	vsnprintf(context, sizeof(context), fmt, args);
	va_end(args);
	return s3_error_format(error, kind_of_errno(-code), "%s: %s", context, strerror(-code));
}
