#include "position.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static size_t dir_len_of(const char *key, size_t len)
{
	const char *slash = memrchr(key, '/', len);

	return slash ? slash + 1 - key : 0;
}

struct entry_key entry_of_object(const char *key)
{
	size_t len = strlen(key);

	return (struct entry_key){ key, dir_len_of(key, len), len };
}

struct entry_key entry_of_dir(const char *dir, size_t len)
{
	return (struct entry_key){ dir, dir_len_of(dir, len - 1), len };
}

bool lists_directory(const struct store_req *req)
{
	return !req->recursive && (!*req->key || req->key[strlen(req->key) - 1] == '/');
}

/* A cursor is the length of the position, a colon, the position, and the store's cursor. */
const char *position_of_request(const struct store_req *req, struct strbuf *out)
{
	if (req->cursor) {
		char *colon;
		size_t len = strtoul(req->cursor, &colon, 10);

		strbuf_add(out, colon + 1, len);
		return colon[1 + len] ? colon + 1 + len : NULL;
	}
	if (req->start_after) {
		const char *name = skip_prefix(req->start_after, req->key);

		strbuf_printf(out, "%s%s", name ?: "", name ? POSITION_AFTER : POSITION_END);
	}
	return NULL;
}

void position_after_page(const char *from, const struct store_page *page, struct strbuf *out)
{
	const char *last = page->count ? page->entries[page->count - 1].name : NULL;

	if (!page->next)
		strbuf_puts(out, POSITION_END);
	else if (last && strcmp(last, from) >= 0)
		strbuf_printf(out, "%s" POSITION_AFTER, last);
	else
		strbuf_puts(out, from);
}

void position_to_start_after(const char *dir, const char *from, struct strbuf *out)
{
	strbuf_puts(out, dir);
	strbuf_add(out, from, strlen(from) - strlen(POSITION_AFTER));
}

char *position_to_cursor(const struct strbuf *position, const char *store_cursor)
{
	char *cursor;

	if (strbuf_error(position) || asprintf(&cursor, "%zu:%s%s", position->len,
					       strbuf_str(position), store_cursor ?: "") < 0)
		return NULL;
	return cursor;
}
