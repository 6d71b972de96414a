/*
 * fetch.h: loading a version's bytes into the pool, from the disk cache or else by a GET.
 * Whatever comes from the store is then written to the disk cache.
 */
#pragma once

#include "memory/cached_extent.h"
#include "memory/object_version.h"

struct fetch;

/* A range that is fetched into the pool starts and ends at a multiple of this, or at the EOF. */
uint64_t fetch_alignment(const struct cache *cache);

/* Return: @range, rounded out in that way. */
struct range fetch_aligned_range(const struct version *version, struct range range);

/* What to fetch into the shared cache. */
struct fetch_plan {
	struct range range;
	uint64_t needed;   /* the fetch is cut down to the uncached bytes around this offset */
	uint64_t expected; /* it is evicted last until this many bytes have been read from it */
	bool is_readahead; /* it counts towards the limit on read-ahead in memory/budget.h */
};

/*
 * Create a cached extent for @plan, and append the fetch that will fill it to @queue. Never sleeps.
 * Return: the bytes to be fetched, which are 0 if the needed byte is cached already; or -EAGAIN if
 * no memory is available without waiting.
 */
int64_t fetch_prepare(struct version *version, struct fetch_plan plan, struct fetch **queue);

/* Have @on_completion run when the fetch has succeeded or failed. Call it before fetch_start(). */
void fetch_on_completion(struct fetch *fetch, struct work *on_completion);

/* Start all the fetches in @queue. Hold no lock, since they may end inside this call. */
void fetch_start(struct fetch *queue);

/* Whether the disk cache has blocks for all of @range. Their contents are not verified. */
bool fetch_is_on_disk(struct version *version, struct range range);

/* Whether so much is waiting to be written to the disk cache that read-ahead should pause. */
bool fetch_disk_is_behind(const struct cache *cache);

/*
 * Start to load @range into @buf, for @waiter alone, whose system call began at @call_start. This
 * takes ownership of @buf. Return: 0, and @waiter->done() will be called, perhaps inside this call;
 * or -ENOMEM.
 */
int fetch_unshared(struct version *version, struct range range, struct buf *buf,
		   enum store_route route, int64_t call_start, struct extent_waiter *waiter);

/* Load @range into the disk cache, and wait for memory, the store and the disk to do so. */
int fetch_to_disk(struct version *version, struct range range);

/* The last resort, which needs no extent and no alignment: GET @range by HTTP, into @out. */
int fetch_by_http(struct version *version, struct range range, char *out);

/* Return: a GET of this version from @offset on. The caller fills in where the data goes. */
struct store_req fetch_request(const struct version *version, uint64_t offset,
			       enum store_route route);

/*
 * Return: the result of such a GET. If the key no longer holds this version, that is marked as
 * gone. The result is then -EAGAIN if another GET can ask for the version by its ID, and otherwise
 * -ESTALE.
 */
int fetch_result(struct version *version, const struct store_req *req);
