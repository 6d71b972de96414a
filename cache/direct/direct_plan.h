/* direct_plan.h: a pure function that chooses how the start of a direct read travels. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct direct_facts {
	uint64_t offset, len; /* not empty, and inside the object */
	uint64_t size;	      /* of the object */
	uint64_t address, page_size;
	uint64_t cached;      /* how many bytes from @offset on are in the pool */
	uint64_t token_limit; /* 0 if there can be no token */
	bool has_disk_cache;
	bool by_shared_memory; /* a token would name the segment, to a gateway on this host */
};

struct direct_plan {
	enum direct_route {
		DIRECT_BY_COPY, /* through the pool */
		DIRECT_BY_HTTP,
		DIRECT_BY_TOKEN, /* only for whole pages, since a fence replaces pages */
	} route;
	uint64_t len; /* never 0 */
};

struct direct_plan direct_plan(const struct direct_facts *facts);
