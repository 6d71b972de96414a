/*
 * gateway_fixture.h: the gateway without its HTTP server and its fabrics, serving a scratch directory.
 *
 * Each input finds the bucket "b" with the objects "k", "d/" and "d/e/f", and an upload for "u"
 * with two parts. In a request, $ID, $ETAG and $NEXT are the last upload id, ETag and continuation
 * token that a reply gave: at first those of that upload and of its part 1.
 */
#pragma once

#include "fuzz.h"

#define BED_CONTENT "abcdefghijklmnopqrstuvwxyz" /* of "k" */

/* A path below the root. It lasts until the next call. */
const char *bed_path(const char *fmt, ...) PRINTF_LIKE(1, 2);
const char *bed_upload_id(void);

/*
 * Serve "METHOD TARGET", header lines, an empty line and a body. The bed signs it, unless it has an
 * Authorization, and checks all that holds for any request. Return: the status.
 */
unsigned bed_request(struct input text);

void bed_restart(void);
void bed_reset(void); /* at the end of each input */
