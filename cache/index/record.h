/* record.h: objects and metadata as strings of bytes. docs/contributing/formats.md has the format.
 */
#pragma once

#include "base/strbuf.h"
#include "transport/store.h"

/* These append to @out. Two objects give the same bytes if their size, time and ETag are equal. */
void record_put_object(struct strbuf *out, const struct store_object *object);
void record_put_meta(struct strbuf *out, const struct fields *meta);

/* Return: false if @data is malformed, or memory is short. The caller frees @out in any case. */
bool record_get_object(const char *data, size_t len, struct store_object *out);
bool record_get_meta(const char *data, size_t len, struct fields *out);
