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

/*
 * Create a cached extent for @range, and append the fetch that will fill it to @queue. The first
 * byte of @range must not be cached. The new extent is cut short at the first byte that is cached.
 * Return: the extent, or NULL if no memory is available without waiting.
 */
struct cached_extent *fetch_prepare_locked(struct version *version, struct range range,
					   struct fetch **queue) REQUIRES(cache_lock);

/* Have @on_completion run when the fetch has succeeded or failed. Call it before fetch_start(). */
void fetch_on_completion(struct fetch *fetch, struct work *on_completion);

/* Start all the fetches in @queue. The caller must not hold the cache's lock. */
void fetch_start(struct fetch *queue);

/* Whether the disk cache has blocks for all of @range. Their contents are not verified. */
bool fetch_is_on_disk(struct version *version, struct range range);

/* Whether so much is waiting to be written to the disk cache that read-ahead should pause. */
bool fetch_disk_is_behind(const struct cache *cache);

/*
 * Load @range into a private extent, which other readers do not see, waiting for memory if need
 * be. *@out is pinned. With @must_keep, failing to write it to the disk cache is an error too.
 */
int fetch_unshared(struct version *version, struct range range, bool must_keep, struct buf **out);

/* The last resort, which needs no extent and no alignment: GET @range by HTTP, into @out. */
int fetch_by_http(struct version *version, struct range range, char *out);
