#include "list_cursor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"

enum {
	FIELDS_BEFORE_TOKEN = 3
};

/*
 * The text form of a cursor is EMPTY:MARK:LAST:TOKEN, where LAST is percent-encoded and TOKEN is
 * the store's continuation token. This struct holds the first three fields.
 */
struct list_cursor {
	unsigned long empty; /* how many empty pages have come in a row */
	/*
	 * The hash of the continuation token of one of those empty pages. If it recurs, the listing
	 * is going in a circle (Brent's cycle detection).
	 */
	uint64_t mark;
	char *last; /* the last name that was listed; NULL before the first */
};

const char *s3_cursor_token(const char *cursor)
{
	for (int i = 0; i < FIELDS_BEFORE_TOKEN; i++)
		cursor = strchr(cursor, ':') + 1;
	return cursor;
}

/*
 * In the cursor's text, the LAST field starts with a '+' if there is a last name. That
 * distinguishes an empty name from no name.
 */
static int read_cursor(const char *cursor, struct list_cursor *out)
{
	char *rest;

	out->empty = strtoul(cursor, &rest, 10);
	out->mark = strtoull(rest + 1, &rest, 16);
	if (rest[1] != '+')
		return 0;
	out->last = strndup(rest + 2, strcspn(rest + 2, ":"));
	return out->last ? uri_decode(out->last, false) : -ENOMEM;
}

static int write_cursor(const struct list_cursor *state, struct store_page *page)
{
	const char *last = page->count ? page->entries[page->count - 1].name : state->last;
	struct strbuf cursor = { 0 };

	strbuf_printf(&cursor, "%lu:%" PRIx64 ":%s", state->empty, state->mark, last ? "+" : "");
	uri_encode_path(&cursor, last ?: "");
	strbuf_printf(&cursor, ":%s", page->next);
	if (strbuf_error(&cursor)) {
		strbuf_free(&cursor);
		return -ENOMEM;
	}
	free(page->next);
	page->next = cursor.data;
	return 0;
}

/*
 * Check that the page starts after the last name of the earlier pages. Some stores begin a page
 * with the common prefix that ended the page before; that duplicate is removed.
 */
static int check_order(const struct list_cursor *state, struct store_page *page, struct err *err)
{
	int order = page->count && state->last ? strcmp(page->entries[0].name, state->last) : 1;

	if (order < 0)
		return err_set(err, -EBADMSG, "the store's listing is out of order");
	if (!order) {
		store_entry_fini(&page->entries[0]);
		memmove(page->entries, page->entries + 1, --page->count * sizeof(*page->entries));
	}
	return 0;
}

/*
 * Fail a listing whose continuation tokens go in a circle, or that has too many empty pages in a
 * row.
 */
static int check_progress(struct list_cursor *state, const char *cursor,
			  const struct store_page *page, struct err *err)
{
	uint64_t hash = hash_text(page->next);

	if ((cursor && strcmp(page->next, s3_cursor_token(cursor)) == 0) ||
	    (!page->count && state->empty && hash == state->mark))
		return err_set(err, -EBADMSG, "the store's listing repeats a continuation token");
	state->empty = page->count ? 0 : state->empty + 1;
	if (state->empty > S3_EMPTY_PAGES_MAX)
		return err_set(err, -EBADMSG,
			       "the store's listing has over %d empty pages in a row",
			       S3_EMPTY_PAGES_MAX);
	if (!(state->empty & (state->empty - 1)))
		state->mark = hash;
	return 0;
}

int s3_follow_cursor(const char *cursor, struct store_page *page, struct err *err)
{
	struct list_cursor state = { 0 };
	int ret = cursor ? read_cursor(cursor, &state) : 0;

	ret = ret ?: check_order(&state, page, err);
	if (!ret && page->next)
		ret = check_progress(&state, cursor, page, err) ?: write_cursor(&state, page);
	free(state.last);
	return ret == -ENOMEM ? err_nomem(err) : ret;
}
