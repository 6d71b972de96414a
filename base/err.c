#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_with_cause(struct err *err, const char *cause, const char *fmt, va_list args)
{
	int len = vsnprintf(err->msg, sizeof(err->msg), fmt, args);

	if (cause && len >= 0 && (size_t)len < sizeof(err->msg))
		snprintf(err->msg + len, sizeof(err->msg) - len, ": %.*s",
			 (int)sizeof(err->msg) - len - 3, cause);
}

void err_format(struct err *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	format_with_cause(err, NULL, fmt, args);
	va_end(args);
}

void err_prefix(struct err *err, const char *fmt, ...)
{
	struct err cause = *err;
	va_list args;

	va_start(args, fmt);
	format_with_cause(err, cause.msg, fmt, args);
	va_end(args);
}

int err_from_errno(struct err *err, const char *fmt, ...)
{
	int code = errno;
	va_list args;

	va_start(args, fmt);
	format_with_cause(err, strerror(code), fmt, args);
	va_end(args);
	return -code;
}
