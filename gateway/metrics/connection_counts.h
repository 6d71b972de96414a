/* connection_counts.h: the figures about HTTP connections that the server gives to the metrics. */
#pragma once

#include <stdint.h>

#define CONNECTIONS_FLAG "--max-connections"

struct connection_counts {
	uint64_t open;
	uint64_t limit; /* the value of CONNECTIONS_FLAG */

	/* Totals since the gateway started. */
	uint64_t refused; /* closed at once, because of the limit */
	uint64_t cut_off; /* closed for sending a request too slowly, not for being idle */
};
