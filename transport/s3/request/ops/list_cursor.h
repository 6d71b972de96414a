/*
 * list_cursor.h: pagination of listings, and protection against a store whose pages never end.
 *
 * A cursor is the store's continuation token, together with what is needed to check that the next
 * page makes progress.
 */
#pragma once

#include "transport/store.h"

#define S3_EMPTY_PAGES_MAX 1000 /* the most empty pages in a row that one listing may have */

/*
 * Check that @page continues the listing from @cursor, which is NULL for the first page. Then
 * replace the continuation token in @page->next with a cursor. Return: 0, -ENOMEM or -EBADMSG.
 */
int s3_follow_cursor(const char *cursor, struct store_page *page, struct err *err);

/* Return: the store's continuation token inside @cursor. */
const char *s3_cursor_token(const char *cursor);
