/*
 * saved_attrs.h: the metadata of objects, kept in the cache_dir for later mounts and for others.
 *
 * Nothing here says that an object exists. Metadata is given out only for a size, time and ETag
 * that the caller has from the store, and only if its checksum is right. So a database that is out
 * of date or damaged costs only requests, and nothing here fails.
 *
 * Threading: one thread at a time.
 * Blocking:  everything may wait for the disk, and briefly for another mount. Other mounts are
 *            shut out from any call until saved_attrs_commit(), so call that soon.
 */
#pragma once

#include "database.h"
#include "position.h"

struct saved_attrs {
	struct index_file *file; /* a shared one, which is borrowed; NULL to save nothing */
	struct database db;
	bool locked;
	_Atomic int64_t quiet_until;
};

void saved_attrs_commit(struct saved_attrs *saved);
void saved_attrs_fini(struct saved_attrs *saved);

/* Return: whether @meta has been filled in. The caller frees it in any case. */
bool saved_attrs_find(struct saved_attrs *saved, const char *key, const struct store_object *object,
		      struct fields *meta);

bool saved_attrs_was_asked(struct saved_attrs *saved, const char *key);

/*
 * Whether a mount has asked about @entry, as a file or as a directory, or has listed all of the
 * directory that it is in.
 */
bool saved_attrs_was_used(struct saved_attrs *saved, struct entry_key entry);

/* @object is NULL for a key that was asked about and is absent. */
void saved_attrs_add(struct saved_attrs *saved, const char *key, const struct store_object *object,
		     const struct fields *meta);
void saved_attrs_note_listed(struct saved_attrs *saved, const char *dir);

/* Forget @key; or with @as_prefix, all the keys that begin with it. */
void saved_attrs_forget(struct saved_attrs *saved, const char *key, bool as_prefix);
