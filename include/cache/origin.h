/*
 * origin.h: choosing a mount's "origin", the string that ties cached data, kept changes, upload
 * records and journals to one store, bucket and prefix.
 *
 * A mount's own origin spells out its list of endpoints. So that a list can grow or be reordered, a
 * mount takes over an earlier mount's origin if both of these hold:
 *
 * - Its list has every endpoint of that origin. A mere overlap proves nothing: the address of a
 *   retired server may have passed to another store.
 * - It starts on an endpoint that is proven to lead to that origin's store, or its list has no
 *   further endpoints. A list is only the user's claim, and what was added may be another store.
 *
 * No mount has an origin, even its own, if it starts on an endpoint that has been compared with
 * that origin's store, and has only ever led to another.
 *
 * A set of endpoints is a mask, in which bit N stands for endpoint N of the mount's list.
 *
 * Ownership: the history owns the chosen origin, so it must outlive the cache.
 * Threading: one thread at a time. Any number of mounts may share the record in a cache_dir.
 * Blocking:  loading and recording wait for the disk.
 */
#pragma once

#include "cache/cache.h"

struct origin_history;

/*
 * Find the origins that a mount could take over, in the cache_dir's record, in kept changes and in
 * upload records. @config->origin is the mount's own. The strings in @config are borrowed.
 */
int origin_history_load(const struct disk_config *config, struct origin_history **out);
void origin_history_free(struct origin_history *history);

/* The endpoints that the mount should start on if it can, to get the best of those origins. */
uint64_t origin_preferred_endpoints(const struct origin_history *history);

/*
 * Choose the origin for a mount that has started on the one endpoint in @first, and warn of the
 * unstored changes that other origins have for the bucket and prefix. Return: NULL if out of
 * memory.
 */
const char *origin_choose(struct origin_history *history, uint64_t first);

/*
 * Record the chosen origin in the cache_dir, if there is one. @same_store are endpoints that have
 * been shown to lead to one store, and @other_store to a different one. A failure is only logged.
 */
void origin_record(struct origin_history *history, uint64_t same_store, uint64_t other_store);
