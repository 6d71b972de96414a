/* list_page.h: one page of a listing of buckets, objects, multipart uploads or parts. */
#pragma once

#include "backend/object.h"

struct list_entry {
	const char *name;      /* of the bucket, key or common prefix */
	bool is_prefix;	       /* a common prefix, for which only @name is set */
	const char *upload_id; /* set in a listing of uploads */
	unsigned part;	       /* set in a listing of parts */
	struct object_info info;

	/* With @with_headers: those stored with the object, or NULL if they cannot be read. */
	const struct fields *headers;
};

/*
 * The request handler fills this in to say which entries it wants. The back end passes those
 * entries to list_page_add(), in ascending order of name or of part number. A string that the
 * client did not give is empty, never NULL.
 */
struct list_page {
	const char *prefix, *delimiter;

	/* Only names that sort after this one are listed. */
	const char *after;

	/* If this is not empty, uploads of the key @after with a greater id are listed too. */
	const char *after_id;

	unsigned after_part; /* only parts with a higher number are listed */
	unsigned remaining;  /* how many more entries fit on the page */
	bool with_headers;   /* objects are listed with their stored headers */
	bool truncated;	     /* an entry did not fit */
	void (*add)(struct list_page *listing, const struct list_entry *entry);
};

/* Add @entry, or mark the page as truncated if it is full. Return: whether it was added. */
static inline bool list_page_add(struct list_page *listing, const struct list_entry *entry)
{
	if (!listing->remaining) {
		listing->truncated = true;
		return false;
	}
	listing->remaining--;
	listing->add(listing, entry);
	return true;
}
