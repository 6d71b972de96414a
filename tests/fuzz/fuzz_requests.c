/*
 * The gateway's requests: targets, queries, authorization, ranges, conditions, copy sources and
 * XML.
 *
 * The input is requests as in gatewaybed.h, with a line of "---" between them.
 */
#include "gatewaybed.h"

#define REQUESTS_MAX 6

void fuzz_one(struct input input)
{
	for (unsigned i = 0; i < REQUESTS_MAX && input.len; i++) {
		unsigned status = bed_request(take_until(&input, "\n---\n"));

		/* Nothing is wrong with the disk, so no request may be blamed on the gateway. */
		require(status < 500 || status == 501);
	}
	bed_reset();
}
