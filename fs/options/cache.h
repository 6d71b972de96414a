/* cache.h: the options for the buffer pool in memory, and for the local disk. */
#pragma once

#include "spec.h"

extern const struct option_spec cache_option_specs[];

/* Call before the command line is parsed. */
void cache_options_default(struct options *options);

/*
 * Call after store_options_finish(). Chooses the pool's size, if mem= was not given, and the limits
 * that follow from it.
 */
int cache_options_finish(struct options *options, struct err *err);
