/* byte_range.h: a range of an object's bytes, and the parsing of HTTP's Range header. */
#pragma once

#include <stdint.h>

#include "common/s3_error.h"

struct byte_range {
	uint64_t first, len;
	bool partial; /* the client asked for a range, so a GET is answered with 206 */
};

/*
 * Find the bytes that the Range @header selects from an object of @size bytes. As HTTP allows, a
 * header that is NULL, is malformed or names several ranges selects the whole object.
 *
 * Return: 0, or -ERANGE with @error set if the range starts beyond the object's last byte.
 */
int range_resolve(const char *header, uint64_t size, struct byte_range *out,
		  struct s3_error *error);
