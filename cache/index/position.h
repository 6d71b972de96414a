/*
 * position.h: entries of directories, and positions in their listings.
 *
 * A directory is a key prefix that is empty or ends in a slash. Its entries are named as in a
 * listing: "file", "subdirectory/", and "" for its own marker.
 *
 * A position is the least name that a page may have: "" at the start, NAME + POSITION_AFTER just
 * after NAME, and POSITION_END after all names. So a page covers a half-open range of positions.
 *
 * A listing can move between the index and the store from one page to the next. So the cursors that
 * callers get hold a position, followed by the store's own cursor if the page came from there.
 */
#pragma once

#include "base/strbuf.h"
#include "transport/store.h"

#define POSITION_AFTER "\x01"
#define POSITION_END "\xff\xff\xff\xff" /* no UTF-8 has this byte */

/* An entry of a directory. The directory is the first @dir_len bytes of @key. */
struct entry_key {
	const char *key;
	size_t dir_len, len;
};

/* The entry of the object @key. */
struct entry_key entry_of_object(const char *key);

/* The entry of a directory, the first @len bytes of @dir, in its parent. @len must not be 0. */
struct entry_key entry_of_dir(const char *dir, size_t len);

/* Whether @req lists one directory. The index leaves all other listings alone. */
bool lists_directory(const struct store_req *req);

/*
 * Put the position at which the LIST @req starts into @out. It is POSITION_END if @start_after lies
 * outside the directory. Return: the store's cursor, or NULL.
 */
const char *position_of_request(const struct store_req *req, struct strbuf *out);

/* Put the position at which @page ends into @out. The page starts at @from. */
void position_after_page(const char *from, const struct store_page *page, struct strbuf *out);

/* Put into @out the @start_after with which a listing of @dir starts at @from, which is not "". */
void position_to_start_after(const char *dir, const char *from, struct strbuf *out);

/* Return: a cursor, to be freed; or NULL. @store_cursor may be NULL. */
char *position_to_cursor(const struct strbuf *position, const char *store_cursor);
