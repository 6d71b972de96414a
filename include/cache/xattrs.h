/*
 * xattrs.h: extended attributes, which are all kept in one field of an object's metadata. The
 * format is that of s3fs: a percent-encoded JSON object whose values are in base64.
 */
#pragma once

#include <jansson.h>

#include "transport/store.h"

#define META_XATTRS STORE_USER_META "xattr"

/*
 * Return: the attributes as a JSON object, which is empty if the field is missing or invalid; or
 * NULL if out of memory.
 */
json_t *xattrs_unpack(const struct fields *meta);
/* Write @packed to the field, or remove the field if @packed is empty. */
int xattrs_pack(struct fields *meta, const json_t *packed);
