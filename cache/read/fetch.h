/*
 * fetch.h: loading a version's bytes into the pool, from the disk cache or else by a GET.
 * Whatever comes from the store is then written to the disk cache.
 */
#pragma once

#include "memory/cached_extent.h"
#include "piece.h"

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

/* Whether so much is waiting to be written to the disk cache that read-ahead should pause. */
bool fetch_disk_is_behind(const struct cache *cache);

/*
 * Start to load @range into @buf, for @waiter alone, whose system call began at @call_start. This
 * takes ownership of @buf. Return: 0, and @waiter->done() will be called, perhaps inside this call;
 * or -ENOMEM.
 */
int fetch_unshared(struct version *version, struct range range, struct buf *buf,
		   enum store_route route, int64_t call_start, struct extent_waiter *waiter);
