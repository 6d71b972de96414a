/*
 * gateway_fixture.h: the gateway without its HTTP server and its fabrics, serving a scratch
 * directory.
 *
 * Each input starts with the bucket "b", which has the objects "k", "d/" and "d/e/f", and a
 * multipart upload for "u" with two parts. In a request, $ID, $ETAG and $NEXT are replaced by the
 * last upload id, ETag and continuation token that a reply contained. At the start, $ID is the id
 * of that upload and $ETAG is the ETag of its part 1.
 */
#pragma once

#include "fuzz.h"

#define FIXTURE_CONTENT "abcdefghijklmnopqrstuvwxyz" /* the contents of the object "k" */

/* Format a path under the served directory. It lasts until the next call. */
const char *fixture_path(const char *fmt, ...) PRINTF_LIKE(1, 2);
const char *fixture_upload_id(void);

/*
 * Serve one request: a line "METHOD TARGET", header lines, an empty line and a body. The fixture
 * signs the request unless it has a signature already, and checks the properties that every reply
 * must have. Return: the HTTP status.
 */
unsigned fixture_request(struct input text);

void fixture_restart(void);
/* Restore the starting state. Call this at the end of each input. */
void fixture_reset(void);
