/* err.h: the error message that goes with a negative errno. Each caller may add context to it. */
#pragma once

#include <errno.h>

#include "base/util.h"

struct err {
	char msg[512];
};

void err_format(struct err *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
void err_prefix(struct err *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
int err_from_errno(struct err *err, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Set the message. Evaluates to @code. */
#define err_set(err, code, ...) (err_format(err, __VA_ARGS__), (code))

/* Put "context: " in front of the message. Evaluates to @code. */
#define err_wrap(err, code, ...) (err_prefix(err, __VA_ARGS__), (code))

/* Set the message to "context: strerror(errno)". Evaluates to -errno, and never to 0. */
#define err_sys(err, ...) err_negative(err_from_errno(err, __VA_ARGS__))

#define err_nomem(err) err_set(err, -ENOMEM, "out of memory")

/*
 * Make sure that @code is negative. It is inline so that the compiler and the static analyser can
 * see that err_sys() never returns 0.
 */
static inline int err_negative(int code)
{
	return code < 0 ? code : -EIO;
}
