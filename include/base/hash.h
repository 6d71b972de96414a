/* hash.h: uthash and utlist, set up so that running out of memory is an error and not an exit. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Whether the HASH_ADD that was just given the handle @hh found the memory it needed. */
#define HASH_ADDED(hh) ((hh).tbl != NULL)
