/*
 * A cursor is "+AFTER:INNER". AFTER is the last name that has been covered, percent-encoded; it and
 * the plus sign are left out while there is none. INNER is the inner store's cursor. It is empty if
 * the page ended before the store's did, and the next then starts after that name.
 */
#include "listing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "forward.h"
#include "overlay.h"

enum {
	PAGE_MAX = 1000
};

struct merged_listing {
	struct journal *journal;
	struct store_req *req;
	char *after; /* relative to the prefix; or NULL */
	const char *inner_cursor;
	struct overlay overlay;
};

static int read_position(struct merged_listing *listing)
{
	const struct store_req *req = listing->req;
	const char *after = req->start_after ? skip_prefix(req->start_after, req->key) : NULL;
	const char *colon = req->cursor ? strchr(req->cursor, ':') : NULL;

	if (!colon) {
		listing->after = after ? strdup(after) : NULL;
		return after && !listing->after ? -ENOMEM : 0;
	}
	listing->inner_cursor = colon[1] ? colon + 1 : NULL;
	if (*req->cursor != '+')
		return 0;
	listing->after = strndup(req->cursor + 1, colon - req->cursor - 1);
	return listing->after ? uri_decode(listing->after, false) : -ENOMEM;
}

static int write_cursor(const char *after, const char *inner, struct store_page *page)
{
	struct strbuf cursor = { 0 };

	strbuf_puts(&cursor, after ? "+" : "");
	uri_encode(&cursor, after ?: "");
	strbuf_printf(&cursor, ":%s", inner ?: "");
	if (strbuf_error(&cursor)) {
		strbuf_free(&cursor);
		return -ENOMEM;
	}
	free(page->next);
	page->next = cursor.data;
	return 0;
}

static void translate_etags(struct journal *journal, struct store_req *req)
{
	LOCK_GUARD(&journal->lock);
	char key[STORE_KEY_MAX + 1];

	for (size_t i = 0; i < req->reply.page.count && journal->outcomes.all; i++) {
		struct store_entry *entry = &req->reply.page.entries[i];

		snprintf(key, sizeof(key), "%s%s", req->key, entry->name);
		outcomes_to_provisional(&journal->outcomes, key, entry->object.etag);
	}
}

/* Ask for enough keys that the caller's number is left when the hidden ones have gone. */
static int fetch_page(struct merged_listing *listing)
{
	struct store_req *req = listing->req, list = *req;
	char start_after[2 * STORE_KEY_MAX + 1];

	snprintf(start_after, sizeof(start_after), "%s%s", req->key, listing->after ?: "");
	list.start_after = listing->after ? start_after : NULL;
	list.cursor = listing->inner_cursor;
	if (req->max_keys)
		list.max_keys = MIN(req->max_keys + listing->overlay.hidden, PAGE_MAX);
	store_call(listing->journal->inner, &list);
	req->reply = list.reply;
	translate_etags(listing->journal, req);
	return req->reply.result;
}

/* The merged page ends where the store's page or the overlay does, whichever is first. */
static int merge_page(struct merged_listing *listing)
{
	struct store_page *page = &listing->req->reply.page;
	struct overlay *overlay = &listing->overlay;
	const char *last = page->count ? page->entries[page->count - 1].name : NULL;
	const char *horizon =
		overlay->more ? overlay->entries[overlay->count - 1].entry.name : NULL;
	const char *inner = page->next;
	char *end;
	int ret;

	if (!last || (listing->after && strcmp(last, listing->after) < 0))
		last = listing->after;
	if (page->next && !last)
		return write_cursor(NULL, inner, page);
	if (horizon && (!page->next || strcmp(horizon, last) < 0)) {
		last = horizon;
		inner = NULL;
	} else if (!page->next) {
		return overlay_apply(overlay, listing->after, NULL, page);
	}
	end = strdup(last);
	ret = end ? write_cursor(end, inner, page) : -ENOMEM;
	ret = ret ?: overlay_apply(overlay, listing->after, end, page);
	free(end);
	return ret;
}

/* Fill in the reply of @req. @overlay gets what is left of the overlay, for the caller to free. */
static int list_page(struct journal *journal, struct store_req *req, struct overlay *overlay)
{
	struct merged_listing listing = { .journal = journal, .req = req };
	int ret = read_position(&listing);

	if (!ret) {
		LOCK_GUARD(&journal->lock);

		ret = overlay_take(&journal->queue, req, listing.after, &listing.overlay);
	}
	if (!ret && !fetch_page(&listing))
		ret = merge_page(&listing);
	free(listing.after);
	*overlay = listing.overlay;
	return ret ? err_nomem(&req->reply.err) : req->reply.result;
}

/* Find out whether any key is left below the common prefix @name of the listing @req. */
static int prefix_has_keys(struct journal *journal, struct store_req *req, const char *name,
			   bool *out)
{
	char key[2 * STORE_KEY_MAX + 1], *cursor = NULL;
	int ret;

	snprintf(key, sizeof(key), "%s%s", req->key, name);
	do {
		struct store_req list = { .op = STORE_LIST,
					  .key = key,
					  .cursor = cursor,
					  .recursive = true,
					  .max_keys = 1 };
		struct overlay overlay;

		ret = list_page(journal, &list, &overlay);
		req->reply.err = list.reply.err;
		req->reply.expired = list.reply.expired;
		*out = list.reply.page.count;
		free(cursor);
		cursor = list.reply.page.next;
		list.reply.page.next = NULL;
		store_req_fini(&list);
		overlay_free(&overlay);
	} while (!ret && !*out && cursor);
	free(cursor);
	return ret;
}

static int drop_if_empty(struct journal *journal, struct store_req *req, const char *name)
{
	struct store_page *page = &req->reply.page;
	const struct store_entry *entry = store_page_find(page, name);
	bool has_keys = true;
	int ret = entry ? prefix_has_keys(journal, req, name, &has_keys) : 0;

	if (!ret && !has_keys) {
		size_t at = entry - page->entries;

		store_entry_fini(&page->entries[at]);
		memmove(page->entries + at, entry + 1, (--page->count - at) * sizeof(*entry));
	}
	return ret;
}

void listing_serve(struct journal *journal, struct store_req *req)
{
	struct overlay overlay;
	int ret = list_page(journal, req, &overlay);

	for (size_t i = 0; i < overlay.count && !ret; i++)
		if (overlay.entries[i].effect == OVERLAY_MAY_HIDE)
			ret = drop_if_empty(journal, req, overlay.entries[i].entry.name);
	overlay_free(&overlay);
	end_request(req, ret);
}
