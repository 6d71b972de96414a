/* tally.h: what the rest of the cache does to its kept changes, besides what is in cache/kept.h. */
#pragma once

#include "memory/budget.h"

int kept_write_manifest(struct cache *cache, const struct kept *kept);

/* @kept has just been made. If it is a killed writer's fragment, older ones may have to go. */
void kept_inventory_add(struct cache *cache, const struct kept *kept);

/* Discard the oldest fragment of a killed writer, to make room. Return: whether there was one. */
bool kept_evict_fragment(struct cache *cache);
