/*
 * http_fixture.h: stands in for the I/O threads and for libcurl, so that nothing is ever sent.
 *
 * Each call is answered inside http_submit() with the next reply of a script. A reply is a line
 * with the status, header lines, an empty line and the body; a line of "---" ends it. "lost" after
 * the status breaks the connection after the body. Once the script has run out, nothing connects.
 * The clock moves only when a call asks to be delayed.
 */
#pragma once

#include "fuzz.h"

#define BED_ENDPOINT "http://127.0.0.1:1"

struct bed_reply {
	long status; /* 0 unless a whole reply came */
	struct fields headers;
	struct input body;
};

void bed_play(struct input replies); /* they are borrowed */
const struct bed_reply *bed_last_reply(void);
void bed_reset(void);
