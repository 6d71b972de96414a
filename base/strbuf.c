#include "base/strbuf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Return: where @len more bytes and a NUL may be written, or NULL. */
static char *reserve(struct strbuf *sb, size_t len)
{
	size_t need = sb->len + len + 1;

	if (sb->failed)
		return NULL;
	if (need > sb->room) {
		size_t room = MAX(need, MAX(2 * sb->room, 128));
		char *data = realloc(sb->data, room);

		if (!data) {
			sb->failed = true;
			return NULL;
		}
		sb->data = data;
		sb->room = room;
	}
	return sb->data + sb->len;
}

void strbuf_add(struct strbuf *sb, const void *data, size_t len)
{
	char *end = reserve(sb, len);

	if (!end)
		return;
	memcpy(end, data, len);
	end[len] = '\0';
	sb->len += len;
}

void strbuf_puts(struct strbuf *sb, const char *text)
{
	strbuf_add(sb, text, strlen(text));
}

void strbuf_printf(struct strbuf *sb, const char *fmt, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vasprintf(&text, fmt, args);
	va_end(args);
	if (len < 0) {
		sb->failed = true;
		return;
	}
	strbuf_add(sb, text, len);
	free(text);
}

void strbuf_truncate(struct strbuf *sb, size_t len)
{
	if (len < sb->len) {
		sb->len = len;
		sb->data[len] = '\0';
	}
}

void strbuf_free(struct strbuf *sb)
{
	free(sb->data);
	*sb = (struct strbuf){ 0 };
}
