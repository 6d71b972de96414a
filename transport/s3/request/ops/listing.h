/* listing.h: ListObjectsV2. list_cursor.h leads from one page to the next. */
#pragma once

#include "s3/request/call.h"

/* The builders and readers for table.c. table.h has their contract. */
void s3_build_list(struct s3_call *call, struct fields *query);
int s3_read_list(struct s3_call *call);

/*
 * After a final failure of a listing with metadata, which is MinIO's extension "metadata=true".
 * Return: true if the call should be repeated without it.
 */
bool s3_retry_as_plain_listing(struct s3_call *call);

/*
 * Parse a reply into @page, sorted by name and with @prefix removed from each name. Return: 0,
 * -ENOMEM, or -EBADMSG unless it is a complete page whose keys all start with @prefix.
 */
int s3_parse_listing(const char *xml, size_t len, const char *prefix, struct store_page *page);
