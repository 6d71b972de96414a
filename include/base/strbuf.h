/*
 * strbuf.h: a growing string. A zeroed strbuf is empty.
 *
 * If memory runs out, the strbuf records the failure, so build the whole string and then check
 * strbuf_error() once.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "base/util.h"

struct strbuf {
	char *data; /* NUL-terminated, or NULL while nothing has been added */
	size_t len, room;
	bool failed;
};

void strbuf_add(struct strbuf *sb, const void *data, size_t len);
void strbuf_puts(struct strbuf *sb, const char *text);
void strbuf_printf(struct strbuf *sb, const char *fmt, ...) PRINTF_LIKE(2, 3);
void strbuf_truncate(struct strbuf *sb, size_t len);
void strbuf_free(struct strbuf *sb); /* leaves it empty and usable */

static inline const char *strbuf_str(const struct strbuf *sb)
{
	return sb->data ? sb->data : "";
}

static inline int strbuf_error(const struct strbuf *sb)
{
	return sb->failed ? -ENOMEM : 0;
}
