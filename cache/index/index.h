/*
 * index.h: the index of a mount with ttl=inf. It is a store that wraps another, so that no name,
 * listing or attribute is asked for twice, however many there are.
 *
 * It learns from the replies that pass through it, forgets what a request may have changed, and
 * answers the HEADs and LISTs that have @may_be_cached. What it knows of names is private to the
 * mount (known_names.h). Metadata is also saved for other mounts (saved_attrs.h).
 *
 * Ownership: the inner store and the disk are borrowed, and must outlive the index.
 * Threading: any thread. A thread of the index does all the work on the disk, in the order of its
 *            arrival, and runs the done() of HEADs, LISTs and changes. So a change is noted before
 *            its caller hears of it.
 * Blocking:  submit adds no sleep to that of the inner store. The functions below sleep.
 */
#pragma once

#include "disk/disk.h"

struct index;

int index_create(struct store *inner, struct disk *disk, struct index **out);
void index_destroy(struct index *index); /* no request may be in flight */

struct store *index_store(struct index *index);

/* See cache_forget_names(). */
void index_forget(struct index *index, const char *key);
