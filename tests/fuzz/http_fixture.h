/*
 * http_fixture.h: replaces the I/O threads and libcurl, so that nothing is ever sent.
 *
 * Each call is answered inside http_submit() with the next reply from a script. A reply is a line
 * with the status, header lines, an empty line and the body, and it ends at a line of "---". The
 * word "lost" after the status breaks the connection after the body. Once the script has run out,
 * every call fails to connect. The clock advances only when a call asks to be delayed.
 */
#pragma once

#include "fuzz.h"

#define FIXTURE_ENDPOINT "http://127.0.0.1:1"

struct fixture_reply {
	long status; /* 0 unless a whole reply came */
	struct fields headers;
	struct input body;
};

void fixture_set_replies(struct input replies); /* set the script, which is borrowed */
const struct fixture_reply *fixture_last_reply(void);
void fixture_reset(void);
