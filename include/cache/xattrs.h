/*
 * xattrs.h: the one field of an object's metadata that holds extended attributes. As for s3fs, it
 * is a percent-encoded JSON object of base64 values.
 */
#pragma once

#include <jansson.h>

#include "transport/store.h"

#define META_XATTRS STORE_USER_META "xattr"

/* Return: a JSON object, which is empty if the field does not hold one; or NULL without memory. */
json_t *xattrs_unpack(const struct fields *meta);
int xattrs_pack(struct fields *meta, const json_t *packed);
