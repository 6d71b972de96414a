/*
 * inventory.h: managing all of a mount's kept changes: counting them, removing them, and limiting
 * the space that they take. The functions that other layers use are in cache/kept.h.
 *
 * A "fragment" is the partial file that a writer left when it was killed during a rewrite.
 * Fragments are the only kept changes that the mount discards unasked.
 */
#pragma once

#include "cache_state.h"

/* Write the manifest of @kept to disk, replacing any earlier one. */
int kept_write_manifest(struct cache *cache, const struct kept *kept);

/* Count a change to @key that has failed, whether or not it is kept, for status and umount. */
void kept_count_failure(struct cache *cache, const char *key, const char *why);

/* Count the new change @kept. If it is a fragment, older fragments may be discarded. */
void kept_inventory_add(struct cache *cache, const struct kept *kept);

/* Discard the oldest fragment, to free disk space. Return: whether there was one. */
bool kept_evict_fragment(struct cache *cache);
